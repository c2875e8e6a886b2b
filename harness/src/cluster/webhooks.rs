//! The proxy through which an API server reaches webhooks that run on this host.
//!
//! With `HTTPS_PROXY` set, the server asks the proxy for `service.namespace.svc`, so manifests need no change.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use http::header::PROXY_AUTHORIZATION;
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper_util::rt::TokioIo;
use kubematrix_core::judge::{NOBODY_SERVES, NOT_LISTENING};
use kubematrix_core::object::{self, list, text};
use kubematrix_core::report::text::one_line;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::StandIns;
use super::engine::{Attached, HostAddress};
use super::server::Server;
use super::settle::PROBE;
use crate::api::{Api, ApiError, JSON_PATCH};
use crate::host;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Service {
    pub namespace: String,
    pub name: String,
}

impl Service {
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }
}

/// Connects to a host and port that have no route, or says why it cannot.
pub type Fallback = Arc<dyn Fn(String, u16) -> BoxFuture<'static, Result<Attached, String>> + Send + Sync>;

/// The fallback where no Pod runs. A webhook whose failures are ignored shows only in the caveat.
pub fn nobody(stand_ins: StandIns) -> Fallback {
    Arc::new(move |host, _| {
        if let [name, namespace, "svc"] = host.split('.').collect::<Vec<_>>()[..]
            && name != PROBE
        {
            stand_ins.note(namespace, format!("nothing answered the API server's calls to the Service {name}"));
        }
        Box::pin(async { Err(NOBODY_SERVES.into()) })
    })
}

/// Makes the API server go on when it cannot reach the admission webhooks of some Services.
pub async fn ignore_failures(api: &Api, of: impl Fn(&Service) -> bool) -> Result<(), ApiError> {
    let is_strict = |(_, webhook): &(usize, &Value)| {
        let called = &webhook["clientConfig"]["service"];
        let service = Service { namespace: text(&called["namespace"]).into(), name: text(&called["name"]).into() };
        webhook["failurePolicy"] == "Fail" && called.is_object() && of(&service)
    };
    for plural in ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"] {
        let resource = api.resource_named(plural).await?;
        for configuration in api.list(&resource.collection("")).await? {
            let strict = list(&configuration["webhooks"]).iter().enumerate().filter(is_strict);
            let ignore =
                |(at, _)| json!({"op": "add", "path": format!("/webhooks/{at}/failurePolicy"), "value": "Ignore"});
            let patch: Vec<Value> = strict.map(ignore).collect();
            if !patch.is_empty() && !object::name(&configuration).starts_with(PROBE) {
                api.write(Method::PATCH, &resource.path_of(&configuration), JSON_PATCH, &patch.into()).await?;
            }
        }
    }
    Ok(())
}

pub struct Proxy {
    server: Server,
    credentials: String,
    switchboard: Arc<Switchboard>,
    _closes_tunnels: DropGuard,
}

struct Switchboard {
    /// The header that a caller has to send.
    authorization: String,
    routes: Mutex<HashMap<String, Route>>,
    fallback: Fallback,
    closed: CancellationToken,
}

#[derive(Clone)]
struct Route {
    program: Option<SocketAddr>,
    /// Ends the tunnels that were opened by this route.
    closed: CancellationToken,
}

impl Proxy {
    /// Listens on a free port. It refuses callers without its password.
    pub async fn start(host: HostAddress, fallback: Fallback) -> Result<Self> {
        let credentials = format!("apiserver:{}", host::secret());
        let closed = CancellationToken::new();
        let switchboard = Arc::new(Switchboard {
            authorization: format!("Basic {}", BASE64_STANDARD.encode(&credentials)),
            routes: Mutex::default(),
            fallback,
            closed: closed.clone(),
        });
        let answering = switchboard.clone();
        let server = Server::start(host, move |request| answering.clone().answer(request)).await?;
        Ok(Self { server, credentials, switchboard, _closes_tunnels: closed.drop_guard() })
    }

    /// The value for `HTTPS_PROXY`.
    pub fn url(&self) -> String {
        format!("http://{}@{}", self.credentials, self.server.address)
    }

    pub fn route(&self, service: &Service, to: Option<SocketAddr>) {
        let route = Route { program: to, closed: self.switchboard.closed.child_token() };
        if let Some(old) = self.switchboard.routes.lock().insert(service.host(), route) {
            old.closed.cancel();
        }
    }
}

impl Switchboard {
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<String>> {
        if request.headers().get(PROXY_AUTHORIZATION).is_none_or(|given| *given != self.authorization) {
            return Ok(Response::builder().status(StatusCode::PROXY_AUTHENTICATION_REQUIRED).body(String::new())?);
        }
        let target = request.uri();
        let (&Method::CONNECT, Some(host), Some(port)) = (request.method(), target.host(), target.port_u16()) else {
            return bad_gateway(NOBODY_SERVES);
        };
        let unrouted = || Route { program: None, closed: self.closed.child_token() };
        let Route { program, closed } = self.routes.lock().entry(host.into()).or_insert_with(unrouted).clone();
        if let Some(address) = program {
            let Ok(program) = TcpStream::connect(address).await else { return bad_gateway(NOT_LISTENING) };
            program.set_nodelay(true)?;
            tokio::spawn(closed.run_until_cancelled_owned(join(request, program)));
        } else {
            let Attached { stream, process } = match (self.fallback)(host.into(), port).await {
                Ok(attached) => attached,
                Err(why) => return bad_gateway(&why),
            };
            tokio::spawn(async move {
                closed.run_until_cancelled(join(request, stream)).await;
                drop(process);
            });
        }
        Ok(Response::default())
    }
}

/// Copies between the sender of a CONNECT, once that is answered, and its target.
async fn join(request: Request<Incoming>, mut target: impl AsyncRead + AsyncWrite + Unpin) {
    if let Ok(caller) = hyper::upgrade::on(request).await {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(caller), &mut target).await;
    }
}

/// The API server puts the reason phrase into its error message.
fn bad_gateway(why: &str) -> Result<Response<String>> {
    let reason = ReasonPhrase::try_from(one_line(why))?;
    Ok(Response::builder().status(StatusCode::BAD_GATEWAY).extension(reason).body(String::new())?)
}
