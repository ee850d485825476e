//! Builds the sidecar's container, with what it needs of the operator's: its version, variables and volumes.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Found, Injection, components};
use crate::{k8s::deployment::EnvVar, operators::pod::SidecarInputs};

/// A name and a value.
pub type Variable = (String, String);
/// Checks the sidecar's variables as `serve` will, and returns the port that it will listen on.
pub type CheckSettings<'a> = &'a dyn Fn(&[Variable]) -> Result<u16>;

const VERSION_VARIABLE: &str = "PROBE_OPERATOR_VERSION";
/// The settings that name a file or a folder, which the sidecar cannot start without.
const PATH_VARIABLES: [&str; 4] = ["PROBE_OPERATOR_CONFIG", "PROBE_CONFIG", "PROBE_RBAC", "PROBE_KUBECONFIG"];
/// A pod that turns the automatic mount off has a volume of its own here.
const TOKEN_DIRECTORY: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The container, and its port. `operator` is the operator's container as it was written.
pub fn build(found: &Found, operator: &Value, injection: &Injection, check: CheckSettings) -> Result<(Value, u16)> {
    let inputs = found.operator.sidecar_inputs(&found.container);
    let mut settings: Vec<Variable> =
        inputs.settings.iter().map(|(name, value)| ((*name).into(), value.clone())).collect();
    settings.extend(found.version.map(|version| (VERSION_VARIABLE.into(), version.to_string())));
    // Server-side apply refuses two entries of one name.
    for (name, value) in &injection.variables {
        match settings.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => known.clone_from(value),
            None => settings.push((name.clone(), value.clone())),
        }
    }
    let port = check(&settings)?;

    let mut env: Vec<_> = settings.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    let is_given = |variable: &Value| settings.iter().any(|(name, _)| variable["name"] == **name);
    env.extend(shared_variables(operator, &inputs).into_iter().filter(|variable| !is_given(variable)));

    let mut container = components::container()?;
    container["image"] = injection.image.as_str().into();
    container["ports"][0]["containerPort"] = port.into();
    container["env"] = env.into();
    container["volumeMounts"] = shared_mounts(found, operator, &inputs, &settings)?.into();
    // Any of the operator's variables may come from one of these. Those from a Secret stay the operator's alone.
    let config_maps: Vec<_> =
        list(operator, "envFrom").filter(|source| source["configMapRef"].is_object()).cloned().collect();
    if !config_maps.is_empty() {
        container["envFrom"] = config_maps.into();
    }
    if let Some(fields) = container.as_object_mut().filter(|_| injection.report_only) {
        fields.retain(|field, _| field != "startupProbe" && field != "readinessProbe");
    }
    Ok((container, port))
}

/// What the sidecar could not be given.
pub fn caveats(found: &Found, injection: &Injection) -> impl Iterator<Item = String> {
    let has_version = injection.variables.iter().any(|(name, _)| name == VERSION_VARIABLE);
    let no_version = (!has_version && found.version.is_none())
        .then(|| format!("its image does not tell the operator's version; give {VERSION_VARIABLE}=..."));
    let from_secret = found.container.env_from.iter().any(|source| source.config_map_ref.is_none()).then(|| {
        let names = found.operator.sidecar_inputs(&found.container).variables.join(", ");
        format!(
            "the sidecar does not get the Secret in envFrom; if that sets any of {names}, give it as VARIABLE=VALUE"
        )
    });
    no_version.into_iter().chain(from_secret)
}

fn list<'a>(container: &'a Value, field: &str) -> std::slice::Iter<'a, Value> {
    container[field].as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// The operator's entries for the variables that the sidecar reads, and for those that they refer to as `$(NAME)`.
fn shared_variables(operator: &Value, inputs: &SidecarInputs) -> Vec<Value> {
    let mut shared: Vec<Value> = Vec::new();
    // From the end, because the last entry of a name wins, and a reference is to an earlier entry.
    for variable in list(operator, "env").rev() {
        let name = variable["name"].as_str().unwrap_or_default();
        let refers_to_it =
            |later: &Value| later["value"].as_str().is_some_and(|text| text.contains(&format!("$({name})")));
        let is_wanted = inputs.variables.contains(&name) || shared.iter().any(refers_to_it);
        if is_wanted && !shared.iter().any(|later| later["name"] == name) {
            shared.push(variable.clone());
        }
    }
    shared.reverse();
    shared
}

/// The operator's mounts that supply its config, the files that the settings name, and its token. All are read-only.
fn shared_mounts(found: &Found, operator: &Value, inputs: &SidecarInputs, settings: &[Variable]) -> Result<Vec<Value>> {
    let container = &found.container;
    let overlaps = |mount: &str, path: &str| Path::new(path).starts_with(mount) || Path::new(mount).starts_with(path);
    let names_directory = |name: &str| inputs.directory_variables.contains(&name);

    let mut paths = vec![TOKEN_DIRECTORY];
    for (name, path) in settings.iter().filter(|(_, value)| !value.is_empty()) {
        if PATH_VARIABLES.contains(&name.as_str()) || names_directory(name) {
            let is_mounted = container.volume_mounts.iter().any(|mount| overlaps(&mount.mount_path, path));
            ensure!(
                is_mounted,
                "{name} is {path:?}, but the operator mounts no volume there that the sidecar could share"
            );
            paths.push(path);
        }
    }
    let directories = container.env.iter().filter(|variable| names_directory(&variable.name));
    paths.extend(directories.clone().map(|variable| variable.value.as_str()).filter(|path| !path.is_empty()));

    // A directory whose name we cannot see may be any of the operator's ConfigMaps.
    let is_hidden = |variable: &EnvVar| variable.value_from.is_some() || variable.value.contains("$(");
    let may_be_imported = !inputs.directory_variables.is_empty() && !container.env_from.is_empty();
    let takes_config_maps = may_be_imported || directories.clone().any(is_hidden);
    let volumes = &found.deployment.spec.template.spec.volumes;
    let is_config_map =
        |mount: &Value| volumes.iter().any(|volume| mount["name"] == volume.name && volume.config_map.is_some());

    let is_shared = |mount: &&Value| {
        let at = mount["mountPath"].as_str().unwrap_or_default();
        paths.iter().any(|path| overlaps(at, path)) || takes_config_maps && is_config_map(mount)
    };
    let mut mounts: Vec<_> = list(operator, "volumeMounts").filter(is_shared).cloned().collect();
    for mount in &mut mounts {
        mount["readOnly"] = true.into();
    }
    Ok(mounts)
}
