//! Stands in for source-controller, which packs a commit or a chart and serves it to the other controllers.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use serde_json::{Value, json};
use test_support::helm::run;
use test_support::job::time_ago;
use test_support::{Api, Process, crd, eventually, scratch};

const GROUP: &str = "source.toolkit.fluxcd.io";

pub fn crds() -> [Value; 6] {
    ["GitRepository", "OCIRepository", "Bucket", "ExternalArtifact", "HelmRepository", "HelmChart"]
        .map(|kind| crd(GROUP, "v1", kind, &[]))
}

/// Makes `folder` the content of a source, once that exists. The archive has the folder itself at its top.
pub fn publish(api: &Api, kind: &str, namespace: &str, name: &str, folder: &Path, revision: &str) {
    let archive = scratch::dir().join("artifact.tgz");
    let mut tar = Process::command("tar");
    run(tar.current_dir(folder.parent().unwrap()).arg("-czf").arg(&archive).arg(folder.file_name().unwrap())).exits(0);
    let checksum = run(Process::command("sha256sum").arg(&archive)).exits(0).stdout;

    let metadata = json!({"namespace": namespace, "name": name});
    let path = api.path_of(&json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata}));
    eventually("the source to exist", || api.try_get(&path));
    let status = json!({
        "observedGeneration": api.get(&path)["metadata"]["generation"],
        "artifact": {
            "url": format!("http://{}/artifact.tgz", serve(fs::read(archive).unwrap())),
            "path": "artifact.tgz",
            "revision": revision,
            "digest": format!("sha256:{}", &checksum[..64]),
            "lastUpdateTime": time_ago(0),
        },
    });
    api.patch(&format!("{path}/status"), &json!({"status": status}));
}

/// Answers every request with `body`, until the tests end.
fn serve(body: Vec<u8>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    address
}
