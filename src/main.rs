fn main() -> std::process::ExitCode {
    operator_probe::cli::main()
}
