mod faults;
mod mirror;

use std::fs;

use self::mirror::{Mirror, script, tar_gz, write_script};
use super::*;

const SERVERS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

async fn locate(store: &Store, wanted: &str) -> Result<Located, String> {
    answer(store.locate(wanted.parse().unwrap(), None).await)
}

/// What was found, or why it is lacking. The search must not have broken.
#[track_caller]
fn answer<T>(found: Result<T, Miss>) -> Result<T, String> {
    match found {
        Ok(found) => Ok(found),
        Err(Miss::Lacking(reason)) => Err(reason),
        Err(Miss::Broken(error)) => panic!("{error:#}"),
    }
}

#[track_caller]
fn breakage<T: std::fmt::Debug>(found: Result<T, Miss>) -> String {
    match found {
        Err(Miss::Broken(error)) => format!("{error:#}"),
        other => panic!("{other:?}"),
    }
}

async fn fetch(store: &Store, wanted: &str) -> Result<Binaries> {
    store.binaries(&locate(store, wanted).await.unwrap()).await
}

#[track_caller]
fn assert_is(path: &Path, name: &str, version: &str) {
    assert_eq!(path.file_name().unwrap(), name);
    assert_eq!(fs::read_to_string(path).unwrap(), script(name, version));
    assert!(which::which(path).is_ok(), "{path:?} cannot be run");
}

#[tokio::test]
async fn upstream_gives_the_newest_patch_and_then_the_cache_needs_no_network() {
    let mirror = Mirror::start().await;
    mirror.kubernetes("1.12.10");
    let store = mirror.store("upstream");
    let located = locate(&store, "1.12").await.unwrap();
    assert_eq!((located.version.to_string().as_str(), located.source()), ("1.12.10", "upstream"));
    assert_eq!(mirror.requests("/kube-apiserver"), 0);
    assert_eq!(store.downloads(&located).len(), 5);
    let binaries = store.binaries(&located).await.unwrap();
    assert!(store.downloads(&located).is_empty());
    assert_is(&binaries.apiserver, "kube-apiserver", "1.12.10");
    assert_is(&binaries.controller_manager, "kube-controller-manager", "1.12.10");
    assert_is(&binaries.scheduler, "kube-scheduler", "1.12.10");
    assert_is(&binaries.kubectl, "kubectl", "1.12.10");
    assert_is(&binaries.etcd, "etcd", "3.4.16");
    assert!(!binaries.etcd.with_file_name("etcdctl").exists());

    let before = mirror.requests("");
    for sources in ["upstream,conda-forge", "none"] {
        assert_eq!(locate(&mirror.store(sources), "1.12").await.unwrap().source(), "cache");
        assert_eq!(fetch(&mirror.store(sources), "1.12").await.unwrap().apiserver, binaries.apiserver);
    }
    assert_eq!(mirror.requests(""), before);
}

#[tokio::test]
async fn a_patch_asked_for_by_number_does_not_pass_for_the_newest() {
    let mirror = Mirror::start().await;
    mirror.kubernetes("1.17.2");
    mirror.kubernetes("1.17.17");
    assert_is(&fetch(&mirror.store("upstream"), "1.17.2").await.unwrap().kubectl, "kubectl", "1.17.2");
    assert_eq!(locate(&mirror.store("upstream"), "1.17").await.unwrap().version.patch, 17);
    assert_eq!(locate(&mirror.store("none"), "1.17").await.unwrap().version.patch, 2);
    assert!(locate(&mirror.store("upstream"), "1.17.3").await.is_err());
}

#[tokio::test]
async fn conda_forge_gives_the_newest_patch_that_has_every_program() {
    let mirror = Mirror::start().await;
    mirror.conda("etcd-3.4.16-h0_0.tar.bz2", &["etcd", "etcdctl"], &[]);
    mirror.conda("etcd-3.6.1-h0_0.conda", &["etcd"], &[]);
    mirror.conda("kubernetes-1.16.4-h0_0.tar.bz2", &[&["hyperkube", "kubectl"], &SERVERS[..]].concat(), &[]);
    mirror.conda("kubernetes-1.21.11-0.tar.bz2", &[], &["kubernetes-client 1.21.11 h0_0"]);
    mirror.conda("kubernetes-server-1.21.12-h0_0.conda", &SERVERS, &[]);
    for version in ["1.21.2", "1.21.10"] {
        mirror.conda(&format!("kubernetes-server-{version}-h0_0.conda"), &SERVERS, &[]);
        mirror.conda(&format!("kubernetes-client-{version}-h0_0.tar.bz2"), &["kubectl"], &[]);
    }
    let store = mirror.store("upstream,conda-forge");
    assert_eq!(locate(&store, "1.21").await.unwrap().source(), "conda-forge");
    let split = fetch(&store, "1.21").await.unwrap();
    assert_is(&split.scheduler, "kube-scheduler", "1.21.10");
    assert_is(&split.kubectl, "kubectl", "1.21.10");
    assert_is(&split.etcd, "etcd", "3.4.16");

    let linked = fetch(&mirror.store("conda-forge"), "1.16").await.unwrap();
    assert!(linked.kubectl.ends_with("kubectl") && linked.apiserver.ends_with("kube-apiserver"));
    assert_eq!(fs::read_to_string(linked.kubectl).unwrap(), script("hyperkube", "1.16.4"));
    assert_eq!(mirror.requests("kubernetes-1.16.4-h0_0.tar.bz2"), 1);
    assert_eq!(mirror.requests("repodata.json.zst"), 1);

    let reason = locate(&store, "1.19").await.unwrap_err();
    assert_eq!(reason, "Kubernetes 1.19 is not in the cache; upstream does not have it; conda-forge does not have it");
}

#[tokio::test]
async fn the_index_is_read_again_after_a_day() {
    let mirror = Mirror::start().await;
    mirror.conda("kubernetes-kind-0.29.0-h0_0.conda", &["kind"], &[]);
    let kind = async || answer(mirror.store("conda-forge").tool(Tool::Kind("v0.31.0".into())).await);
    assert!(kind().await.is_err());
    mirror.conda("kubernetes-kind-0.31.0-h0_0.conda", &["kind"], &[]);
    assert!(kind().await.is_err());
    for file in fs::read_dir(mirror.cache.path().join("v1/index")).unwrap() {
        let yesterday = std::time::SystemTime::now() - Duration::from_secs(25 * 60 * 60);
        fs::File::open(file.unwrap().path()).unwrap().set_modified(yesterday).unwrap();
    }
    assert_is(&kind().await.unwrap(), "kind", "0.31.0");
}

#[tokio::test]
async fn tools_come_from_their_own_releases_and_helm_stays_at_3() {
    let mirror = Mirror::start().await;
    let host = Program::Helm.platform();
    let helm = tar_gz(&[(&format!("{host}/helm"), &script("helm", "3.19.0"))]);
    mirror.with_sha256sum(&format!("helm/helm-v3.19.0-{host}.tar.gz"), helm);
    mirror.with_sha256sum(&format!("kind/v0.20.0/kind-{host}"), script("kind", "0.20.0").into());
    let store = mirror.store("upstream");
    assert_is(&store.tool(Tool::Helm).await.unwrap(), "helm", "3.19.0");
    assert_is(&store.tool(Tool::Kind("v0.20.0".into())).await.unwrap(), "kind", "0.20.0");
    assert!(answer(store.tool(Tool::Kind("v0.22.0".into())).await).unwrap_err().contains("kind 0.22.0"));

    let mirror = Mirror::start().await;
    mirror.conda("kubernetes-helm-3.18.5-h0_0.conda", &["helm"], &[]);
    mirror.conda("kubernetes-helm-4.0.0-h0_0.conda", &["helm"], &[]);
    assert_is(&mirror.store("conda-forge").tool(Tool::Helm).await.unwrap(), "helm", "3.18.5");
    assert_is(&mirror.store("conda-forge").tool(Tool::Helm4).await.unwrap(), "helm", "4.0.0");
}

#[tokio::test]
async fn kubectl_alone_needs_no_servers() {
    let mirror = Mirror::start().await;
    mirror.conda("kubernetes-client-1.22.4-h0_0.conda", &["kubectl"], &[]);
    for sources in ["conda-forge", "none"] {
        let store = mirror.store(sources);
        let located = store.locate_kubectl(Wanted::minor(22), None).await.unwrap();
        assert_is(&store.kubectl(&located).await.unwrap(), "kubectl", "1.22.4");
        assert!(locate(&store, "1.22").await.is_err());
    }
}

#[tokio::test]
async fn a_bin_dir_sets_the_version_and_a_source_gives_what_it_lacks() {
    let mirror = Mirror::start().await;
    mirror.kubernetes("1.12.10");
    let own = tempfile::tempdir().unwrap();
    let store = mirror.store("upstream");
    let at = async |store: &Store, wanted: &str, dir: &Path| store.locate(wanted.parse().unwrap(), Some(dir)).await;
    let error = async |wanted: &str, dir: &Path| breakage(at(&store, wanted, dir).await);
    assert!(error("1.12", &own.path().join("typo")).await.ends_with("typo is not a folder"));
    assert!(error("1.12", own.path()).await.contains("holds no kube-apiserver"));

    SERVERS.iter().for_each(|name| write_script(own.path(), name, "1.12.1"));
    assert!(error("1.13", own.path()).await.ends_with("is version 1.12.1, not 1.13"));
    assert!(error("1.12.10", own.path()).await.ends_with("is version 1.12.1, not 1.12.10"));
    let reason = answer(at(&mirror.store("none"), "1.12", own.path()).await).unwrap_err();
    assert_eq!(reason, "kubectl 1.12 is not in the cache; KUBEMATRIX_SOURCES allows no download");

    let located = at(&store, "1.12", own.path()).await.unwrap();
    assert_eq!((located.version.patch, located.source()), (1, "bin_dir"));
    let binaries = store.binaries(&located).await.unwrap();
    assert_eq!(binaries.apiserver, own.path().join("kube-apiserver"));
    assert_is(&binaries.kubectl, "kubectl", "1.12.10");
    assert_is(&binaries.etcd, "etcd", "3.4.16");

    fs::write(own.path().join("etcd"), "no mode bits").unwrap();
    assert!(error("1.12", own.path()).await.ends_with("etcd is not an executable file"));
}

#[tokio::test]
async fn bad_settings_are_refused_by_name() {
    let mirror = Mirror::start().await;
    for (name, value, expected) in [
        ("KUBEMATRIX_SOURCES", "upstream,conda", "unknown source `conda`"),
        ("KUBEMATRIX_SOURCES", "none,images", "`none` cannot be listed"),
        ("KUBEMATRIX_UPSTREAM_URL", "mirror.example:8080", "must be an address"),
        ("KUBEMATRIX_DOWNLOAD_TIMEOUT", "soon", "is not a duration"),
    ] {
        let error = mirror.store_with(&[(name, value)]).err().unwrap().to_string();
        assert!(error.starts_with(name) && error.contains(expected), "{error}");
    }
    assert!(mirror.store_with(&[]).unwrap().allows_images());
    assert!(!mirror.store("upstream, conda-forge").allows_images());
}
