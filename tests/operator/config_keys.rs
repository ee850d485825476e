use crate::subject::Subject;

pub fn the_operator_and_we_agree_on_every_config_key(_: &Subject) {
    panic!("not written yet");
}
