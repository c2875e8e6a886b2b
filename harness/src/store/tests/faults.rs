//! Whatever goes wrong, the result is a clear error or a repair, and never a poisoned cache.

use super::mirror::{Fault, kubernetes_path};
use super::*;

async fn mirror() -> Mirror {
    let mirror = Mirror::start().await;
    mirror.kubernetes("1.19.16");
    mirror
}

async fn failure(store: &Store) -> String {
    format!("{:#}", fetch(store, "1.19").await.unwrap_err())
}

/// The failure left nothing that a later run would use, and that run succeeds once the fault is gone.
async fn assert_recovers(mirror: &Mirror) {
    assert!(locate(&mirror.store("none"), "1.19").await.is_err());
    mirror.kubernetes("1.19.16");
    let binaries = fetch(&mirror.store("upstream"), "1.19").await.unwrap();
    assert_is(&binaries.apiserver, "kube-apiserver", "1.19.16");
    assert_is(&binaries.etcd, "etcd", "3.4.16");
    assert_eq!(fs::read_dir(mirror.cache.path().join("v1/partial")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_download_that_is_cut_off_is_tried_again_and_then_an_error() {
    let mirror = mirror().await;
    mirror.fail("/kube-apiserver", Fault::CutOff, 4);
    let error = failure(&mirror.store("upstream")).await;
    assert!(error.contains("/kube-apiserver failed 3 times: it was cut off"), "{error}");
    assert_recovers(&mirror).await;
    assert_eq!(mirror.requests("/kube-apiserver"), 5);
}

#[tokio::test]
async fn a_download_that_stalls_is_an_error() {
    let mirror = mirror().await;
    let located = locate(&mirror.store("upstream"), "1.19").await.unwrap();
    mirror.fail("/kubectl", Fault::Stall, 3);
    let impatient = mirror.store_with(&[("KUBEMATRIX_DOWNLOAD_TIMEOUT", "1s")]).unwrap();
    let error = format!("{:#}", impatient.kubectl(&located).await.unwrap_err());
    assert!(error.contains("it stalled"), "{error}");
    assert_recovers(&mirror).await;
}

#[tokio::test]
async fn a_wrong_checksum_is_an_error_and_no_reason_to_try_the_next_source() {
    let mirror = mirror().await;
    mirror.put(&kubernetes_path(Program::Apiserver, "1.19.16"), "something else");
    assert!(failure(&mirror.store("upstream,conda-forge")).await.contains("kube-apiserver has the wrong checksum"));
    assert_eq!(mirror.requests("repodata.json.zst"), 0);
    assert_recovers(&mirror).await;
}

#[tokio::test]
async fn a_conda_package_is_checked_against_the_index_and_a_broken_index_is_an_error() {
    let mirror = Mirror::start().await;
    mirror.conda("kubernetes-helm-3.19.0-h0_0.conda", &["helm"], &[]);
    let helm = async || breakage(mirror.store("conda-forge").tool(Tool::Helm).await);
    mirror.fail("repodata.json.zst", Fault::CutOff, 1);
    assert!(helm().await.starts_with("cannot read the index of conda-forge: the download failed: it was cut off"));
    mirror.put(&format!("conda/{}/kubernetes-helm-3.19.0-h0_0.conda", conda::subdir(Program::Helm.platform())), "x");
    assert!(helm().await.contains("has the wrong checksum"));
}

#[tokio::test]
async fn an_archive_that_points_outside_or_lacks_the_program_is_refused() {
    for (path, expected) in [("../../etcd", "`../../etcd`, which points outside"), ("a/b", "holds no etcd")] {
        let mirror = mirror().await;
        mirror.etcd(tar_gz(&[(path, "x")]));
        let error = failure(&mirror.store("upstream")).await;
        assert!(error.contains(expected), "{error}");
        assert_recovers(&mirror).await;
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_named_and_not_tried_again() {
    let mirror = mirror().await;
    let store = mirror.store("upstream");
    let located = locate(&store, "1.19").await.unwrap();
    let Origin::Remote(package) = &located.origins[&Program::Kubectl] else { panic!("nothing is cached") };
    let error = store.0.http.download_verified(package, Path::new("/dev/full")).await.unwrap_err();
    assert!(format!("{error:#}").starts_with("cannot write /dev/full: No space left"), "{error:#}");
    assert_eq!(mirror.requests("/kubectl"), 1);
}

#[tokio::test]
async fn a_cached_program_that_was_cut_short_is_fetched_again() {
    let mirror = mirror().await;
    let binaries = fetch(&mirror.store("upstream"), "1.19").await.unwrap();
    fs::File::options().write(true).open(&binaries.apiserver).unwrap().set_len(5).unwrap();
    let left_by_a_killed_run = format!("v1/partial/kube-apiserver-1.19.16-{}.x", Program::Apiserver.platform());
    fs::create_dir(mirror.cache.path().join(left_by_a_killed_run)).unwrap();
    assert_recovers(&mirror).await;
    assert_eq!((mirror.requests("/kube-apiserver"), mirror.requests("/kubectl")), (2, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_at_once_on_one_empty_cache_download_each_file_once() {
    let mirror = mirror().await;
    let runs = (0..6).map(|_| mirror.store("upstream"));
    for run in runs.map(|store| tokio::spawn(async move { fetch(&store, "1.19").await })).collect::<Vec<_>>() {
        assert_is(&run.await.unwrap().unwrap().scheduler, "kube-scheduler", "1.19.16");
    }
    assert_eq!((mirror.requests("/kube-scheduler"), mirror.requests(".tar.gz")), (1, 1));
}

#[tokio::test]
async fn a_silent_source_is_asked_twice_per_run() {
    let mirror = mirror().await;
    mirror.fail("", Fault::Silence, 10);
    let vars = [("KUBEMATRIX_SOURCES", "upstream"), ("KUBEMATRIX_DOWNLOAD_TIMEOUT", "3s")];
    let store = mirror.store_with(&vars).unwrap();
    for wanted in ["1.19", "1.20", "1.21.2"] {
        assert!(locate(&store, wanted).await.unwrap_err().ends_with("upstream cannot be reached (timed out)"));
    }
    assert!(mirror.requests("") <= 2);
}

#[tokio::test]
async fn a_source_that_was_out_of_order_is_asked_again_the_next_day() {
    for fault in [Fault::Silence, Fault::ServerError] {
        let mirror = Mirror::start().await;
        mirror.kubernetes("1.21.14");
        mirror.conda("etcd-3.4.16-h0_0.conda", &["etcd"], &[]);
        mirror.conda("kubernetes-server-1.21.2-h0_0.conda", &SERVERS, &[]);
        mirror.conda("kubernetes-client-1.21.2-h0_0.conda", &["kubectl"], &[]);
        let other = Mirror::start().await;
        other.fail("", fault, 10);
        let vars = [("KUBEMATRIX_UPSTREAM_URL", &*other.address), ("KUBEMATRIX_DOWNLOAD_TIMEOUT", "6s")];
        assert_is(&fetch(&mirror.store_with(&vars).unwrap(), "1.21").await.unwrap().kubectl, "kubectl", "1.21.2");
        let patch = async || locate(&mirror.store("upstream,conda-forge"), "1.21").await.unwrap().version.patch;
        assert_eq!(patch().await, 2);
        let yesterday = std::time::SystemTime::now() - Duration::from_secs(25 * 60 * 60);
        fs::File::open(mirror.cache.path().join("v1/index/newest-1.21")).unwrap().set_modified(yesterday).unwrap();
        assert_eq!(patch().await, 14);
    }
}

#[tokio::test]
async fn one_slow_answer_does_not_lose_a_source() {
    let mirror = mirror().await;
    mirror.fail("stable-1.19.txt", Fault::Silence, 1);
    let store = mirror.store_with(&[("KUBEMATRIX_DOWNLOAD_TIMEOUT", "9s")]).unwrap();
    assert_eq!(locate(&store, "1.19").await.unwrap().source(), "upstream");
    assert_eq!(mirror.requests("stable-1.19.txt"), 2);
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_says_how_to_move_it() {
    let mirror = mirror().await;
    let file = mirror.cache.path().join("a file");
    fs::write(&file, "").unwrap();
    let store = mirror.store_with(&[("KUBEMATRIX_CACHE", file.join("cache").to_str().unwrap())]).unwrap();
    assert!(failure(&store).await.contains("KUBEMATRIX_CACHE moves it"));
}
