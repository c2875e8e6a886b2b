//! The backends that need a Docker engine. `ci/test-containers` gives these tests one, and their images.

use kubematrix::cluster::Backend;

use crate::conformance::conforms;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an engine and node images: ci/test-containers"]
async fn kind_conforms() {
    conforms(Backend::Kind, None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs an engine and a base image: ci/test-containers"]
async fn testcontainers_conforms() {
    conforms(Backend::Testcontainers, None).await;
}
