//! Where a manifest or a chart is published.

use std::fmt;

use percent_encoding::percent_decode_str;

use crate::diagnostic::InputError;
use crate::redact::{MASK, Redactor, is_secret_name};

const SCHEMES: [&str; 3] = ["https://", "http://", "oci://"];
/// Beside the usual names of secrets, these carry the proof in a signed URL.
const PROOFS: [&str; 6] = ["sig", "signature", "key", "auth", "jwt", "code"];

/// It prints without its credentials.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    scheme: &'static str,
    /// `USER:PASSWORD` or a token, as it was written.
    credentials: Option<String>,
    /// From the host to the end of the path.
    place: String,
    query: Option<String>,
    fragment: Option<String>,
}

/// What an address names.
#[derive(Debug, PartialEq, Eq)]
pub enum Publication<'a> {
    /// A manifest or a packed chart.
    File,
    /// A chart in an OCI registry, with its digest if the reference has one.
    InRegistry { digest: Option<&'a str> },
    /// A chart in a Helm repository. With no version it is the newest.
    InRepository { chart: &'a str, version: Option<&'a str> },
}

impl Address {
    /// None if the text is no address.
    pub fn parse(text: &str) -> Option<Self> {
        let scheme = SCHEMES.into_iter().find(|scheme| text.starts_with(scheme))?;
        let (rest, fragment) = split_off(&text[scheme.len()..], '#');
        let (rest, query) = split_off(rest, '?');
        let authority = rest.split('/').next().unwrap_or_default();
        let credentials = authority.rsplit_once('@').map(|(credentials, _)| credentials.to_owned());
        let place = &rest[credentials.as_ref().map_or(0, |credentials| credentials.len() + 1)..];
        Some(Self { scheme, credentials, place: place.into(), query, fragment })
    }

    /// An error if the address cannot be meant as it is written.
    pub fn publication(&self) -> Result<Publication<'_>, InputError> {
        let port = self.authority()[self.host().len()..].trim_start_matches(':');
        if self.host().is_empty() || !port.bytes().all(|digit| digit.is_ascii_digit()) {
            // It is not quoted, since what stands in the place of the port may be the start of a password.
            let error = InputError::new(format!("an address that starts with {} has no valid host", self.scheme));
            return Err(error.help("in a password, write / as %2F, ? as %3F and # as %23"));
        }
        match (self.scheme, self.fragment.as_deref()) {
            ("oci://", None) => Ok(Publication::InRegistry { digest: self.place.split_once('@').map(|(_, it)| it) }),
            ("oci://", Some(_)) => {
                Err(InputError::new(format!("{self} is no OCI reference")).help("write oci://HOST/PATH/CHART:VERSION"))
            }
            (_, None) => Ok(Publication::File),
            (_, Some(named)) => {
                let (chart, version) = named.split_once('@').map_or((named, None), |(chart, it)| (chart, Some(it)));
                if chart.is_empty() || version == Some("") {
                    let error = InputError::new(format!("{self} lacks the chart or its version"));
                    return Err(error.help("write REPO_URL#CHART@VERSION"));
                }
                Ok(Publication::InRepository { chart, version })
            }
        }
    }

    fn authority(&self) -> &str {
        self.place.split('/').next().unwrap_or_default()
    }

    fn host(&self) -> &str {
        let authority = self.authority();
        let end = authority.find(']').map(|at| at + 1).or(authority.find(':'));
        &authority[..end.unwrap_or(authority.len())]
    }

    pub fn is_on_loopback(&self) -> bool {
        let host = self.host().trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }

    /// What is asked for. It lacks the login, but its query may hold a secret.
    pub fn url(&self) -> String {
        let query = self.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        format!("{}{}{query}", self.scheme, self.place)
    }

    /// As it was written.
    pub fn with_credentials(&self) -> String {
        let login = self.credentials.as_ref().map(|credentials| format!("{credentials}@")).unwrap_or_default();
        let fragment = self.fragment.as_ref().map(|fragment| format!("#{fragment}")).unwrap_or_default();
        format!("{}{login}{}{fragment}", self.scheme, &self.url()[self.scheme.len()..])
    }

    /// The user and the password.
    pub fn login(&self) -> Option<(String, String)> {
        let credentials = self.credentials.as_deref()?;
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        Some((decoded(user), decoded(password)))
    }

    /// Has a redactor mask its credentials, wherever a program or a server repeats them.
    pub fn teach(&self, redactor: &Redactor) {
        let proofs = self.parameters().filter(|(name, _)| is_proof(name)).filter_map(|(_, value)| value);
        let password = self.credentials.as_deref().and_then(|both| both.split_once(':')).map(|(_, it)| it);
        for secret in proofs.chain(self.credentials.as_deref()).chain(password) {
            redactor.learn(secret);
            redactor.learn(&decoded(secret));
        }
    }

    fn parameters(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let pairs = self.query.iter().flat_map(|query| query.split('&'));
        pairs.map(|pair| pair.split_once('=').map_or((pair, None), |(name, value)| (name, Some(value))))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.scheme, self.place)?;
        for (index, (name, value)) in self.parameters().enumerate() {
            write!(f, "{}{name}", if index == 0 { '?' } else { '&' })?;
            if let Some(value) = value {
                write!(f, "={}", if is_proof(name) { MASK } else { value })?;
            }
        }
        self.fragment.iter().try_for_each(|fragment| write!(f, "#{fragment}"))
    }
}

fn split_off(text: &str, mark: char) -> (&str, Option<String>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after.into())))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn is_proof(parameter: &str) -> bool {
    let last_word = parameter.rsplit(['-', '_']).next().unwrap_or_default();
    is_secret_name(parameter) || PROOFS.contains(&last_word.to_lowercase().as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> Address {
        Address::parse(text).unwrap()
    }

    #[test]
    fn each_form_names_its_publication() {
        for (text, expected) in [
            ("https://a.example/b@1/c.yaml?ref=v1", Publication::File),
            ("http://[::1]:80/a#web@1.0.0", Publication::InRepository { chart: "web", version: Some("1.0.0") }),
            ("https://a.example#web", Publication::InRepository { chart: "web", version: None }),
            ("oci://a.example:5000/web:1.0.0", Publication::InRegistry { digest: None }),
            ("oci://a.example/web@sha256:ab", Publication::InRegistry { digest: Some("sha256:ab") }),
        ] {
            assert_eq!((address(text).publication().unwrap(), address(text).to_string()), (expected, text.into()));
        }
        assert!(Address::parse("charts/https://a").is_none());
    }

    #[test]
    fn credentials_are_not_shown_and_are_masked_elsewhere() {
        let private = address("https://me:hunter%402@a.example/b?ref=main&X-Amz-Signature=canary#web@1");
        assert_eq!(private.to_string(), "https://a.example/b?ref=main&X-Amz-Signature=[redacted]#web@1");
        assert_eq!(private.login(), Some(("me".into(), "hunter@2".into())));
        assert_eq!(private.url(), "https://a.example/b?ref=main&X-Amz-Signature=canary");
        let redactor = Redactor::default();
        private.teach(&redactor);
        assert_eq!(redactor.redact("hunter@2 canary main"), "[redacted] [redacted] main");
    }

    #[test]
    fn a_slip_is_refused_without_quoting_a_password() {
        for text in ["https://me:hunter/2@a.example/b", "https://", "https://a.example#@1", "oci://a.example#web@1"] {
            let error = address(text).publication().unwrap_err().to_string();
            assert!(!error.contains("hunter"), "{error}");
        }
    }
}
