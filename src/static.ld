/* Drops the unwind tables of Rust code from the image's binary; see .cargo/static.toml.
   A panic does not unwind, and a stripped binary's backtrace has no names, so they serve nothing.
   -Cforce-unwind-tables=no leaves them in place.

   The C libraries keep theirs. With RUST_BACKTRACE set, every error captures a backtrace, and
   libgcc aborts if it has no table for its own functions. */
SECTIONS {
    /DISCARD/ : { *.rcgu.o(.eh_frame) }
}
INSERT AFTER .text;
