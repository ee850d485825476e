use crate::subject::Subject;

pub fn the_operator_and_we_agree_on_which_objects_are_unreadable(_: &Subject) {
    panic!("not written yet");
}
