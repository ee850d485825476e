//! The sidecar beside an operator. Each scenario runs as `stand_in::NAME` against a script, and as `real::NAME`
//! against the Flink operator's jars. `docs/operator-faults.md` has the command and the tables that it prints.

#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../support/mod.rs"]
mod support;

mod faults;
mod healthy;
mod install;
mod jvm;
mod least_privilege;
mod objects;
mod other_operator;
mod pod;
mod restarts;
mod script;
mod site;
mod subject;

macro_rules! scenarios {
    ($($module:ident: $($name:ident),+;)+) => {
        mod stand_in {
            $($(#[test]
            fn $name() {
                crate::$module::$name(&crate::subject::Subject::stand_in());
            })+)+
        }

        mod real {
            $($(#[test]
            fn $name() {
                if let Some(subject) = crate::subject::Subject::real() {
                    crate::$module::$name(&subject);
                }
            })+)+
        }
    };
}

scenarios! {
    least_privilege:
        generated_rbac_is_enough,
        generated_rbac_is_enough_with_leader_election;
    faults:
        binding_deleted_and_restored,
        mistyped_namespace,
        finalizer_verb_lost,
        other_verbs_lost,
        lease_patch_not_granted,
        lease_that_nobody_can_take,
        crd_deleted,
        partial_start,
        list_without_watch,
        connections_cut;
    restarts:
        no_binding_at_start,
        no_blue_green_crd_at_start,
        unbound_namespace_added,
        frozen,
        frozen_on_a_stock_install_without_blue_green,
        a_stall_causes_one_restart;
    healthy:
        quiet_objects_raise_nothing,
        a_standby_and_a_leader_change_raise_nothing;
}
