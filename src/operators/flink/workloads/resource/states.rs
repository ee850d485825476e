//! The states that the operator writes into a spec or a status.

use serde_json::Value;

/// Declares an enum of the operator's, which may be absent or hold a value that we have never seen.
macro_rules! states {
    ($name:ident: $($variant:ident = $text:literal),*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub enum $name { #[default] Absent, Unrecognised, $($variant),* }

        impl $name {
            /// The operator's word for it, or nothing if it is absent.
            #[allow(dead_code, reason = "not every state is shown")]
            pub fn as_str(self) -> &'static str {
                match self { Self::Absent => "", Self::Unrecognised => "in an unknown state", $(Self::$variant => $text),* }
            }
        }

        impl From<&Value> for $name {
            fn from(value: &Value) -> Self {
                match value.as_str() {
                    $(Some(text) if text.eq_ignore_ascii_case($text) => Self::$variant,)*
                    _ if value.is_null() || value == "" => Self::Absent,
                    _ => Self::Unrecognised,
                }
            }
        }
    };
}

states!(DesiredJobState: Running = "running", Suspended = "suspended");
states!(UpgradeMode: Stateless = "stateless", Savepoint = "savepoint", LastState = "last-state");
states!(JobManagerStatus: Ready = "READY", NotReady = "DEPLOYED_NOT_READY", Deploying = "DEPLOYING",
    Missing = "MISSING", Error = "ERROR");
states!(ReconciliationState: Deployed = "DEPLOYED", Upgrading = "UPGRADING", RollingBack = "ROLLING_BACK",
    RolledBack = "ROLLED_BACK");
states!(JobState: Initializing = "INITIALIZING", Created = "CREATED", Running = "RUNNING", Failing = "FAILING",
    Failed = "FAILED", Cancelling = "CANCELLING", Canceled = "CANCELED", Finished = "FINISHED",
    Restarting = "RESTARTING", Suspended = "SUSPENDED", Reconciling = "RECONCILING");
states!(SnapshotState: Pending = "TRIGGER_PENDING", InProgress = "IN_PROGRESS", Completed = "COMPLETED",
    Failed = "FAILED", Abandoned = "ABANDONED");
states!(BlueGreenState: Initializing = "INITIALIZING_BLUE", ActiveBlue = "ACTIVE_BLUE", ActiveGreen = "ACTIVE_GREEN",
    SavepointingBlue = "SAVEPOINTING_BLUE", SavepointingGreen = "SAVEPOINTING_GREEN",
    ToBlue = "TRANSITIONING_TO_BLUE", ToGreen = "TRANSITIONING_TO_GREEN");
