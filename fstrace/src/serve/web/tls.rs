//! Takes the section `tls_server_config`, and gives a server that shakes hands as it says.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::server::{WebPkiClientVerifier, danger::ClientCertVerifier};
use rustls::{NamedGroup, RootCertStore, ServerConfig, version};
use serde::Deserialize;
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use webpki::EndEntityCert;

use super::config::pem;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TlsSection {
    cert: Option<String>,
    cert_file: Option<PathBuf>,
    key: Option<String>,
    key_file: Option<PathBuf>,
    client_auth_type: ClientAuth,
    client_ca: Option<String>,
    client_ca_file: Option<PathBuf>,
    client_allowed_sans: Option<Vec<String>>,
    min_version: Option<TlsVersion>,
    max_version: Option<TlsVersion>,
    /// Those of TLS 1.2, by their standard names.
    cipher_suites: Vec<String>,
    prefer_server_cipher_suites: Option<bool>,
    curve_preferences: Vec<TlsCurve>,
}

/// The format's other two kinds take a certificate without checking it, and are refused.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum ClientAuth {
    #[default]
    #[serde(rename = "NoClientCert")]
    Never,
    #[serde(rename = "VerifyClientCertIfGiven")]
    IfGiven,
    #[serde(rename = "RequireAndVerifyClientCert")]
    Required,
}

/// Those before 1.2 can be named as a bound, but are never spoken.
#[derive(Clone, Copy, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum TlsVersion {
    Tls10,
    Tls11,
    Tls12,
    Tls13,
}

#[derive(Clone, Copy, Deserialize)]
enum TlsCurve {
    CurveP256,
    CurveP384,
    CurveP521,
    X25519,
}

impl TlsCurve {
    fn group(self) -> NamedGroup {
        match self {
            Self::CurveP256 => NamedGroup::secp256r1,
            Self::CurveP384 => NamedGroup::secp384r1,
            Self::CurveP521 => NamedGroup::secp521r1,
            Self::X25519 => NamedGroup::X25519,
        }
    }
}

pub struct TlsServer {
    acceptor: TlsAcceptor,
    client_auth: ClientAuth,
    allowed_names: Option<Vec<String>>,
}

impl TlsServer {
    /// Files are named from `folder`.
    pub fn new(section: TlsSection, folder: &Path) -> Result<Self> {
        let provider = Arc::new(section.provider());
        let wanted = section.min_version.unwrap_or(TlsVersion::Tls12)
            ..=section.max_version.unwrap_or(TlsVersion::Tls13);
        let spoken = [
            (TlsVersion::Tls12, &version::TLS12),
            (TlsVersion::Tls13, &version::TLS13),
        ];
        let versions = Vec::from_iter(
            spoken
                .into_iter()
                .filter(|it| wanted.contains(&it.0))
                .map(|it| it.1),
        );

        let chain = pem("cert", section.cert, section.cert_file, folder)?;
        let chain = certificates("cert", &chain.context("tls_server_config needs cert_file")?)?;
        let key = pem("key", section.key, section.key_file, folder)?;
        let key = key.context("tls_server_config needs key_file")?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
        let key =
            key.context("key_file holds no private key; give one in PEM, without a passphrase")?;
        let authorities = pem(
            "client_ca",
            section.client_ca,
            section.client_ca_file,
            folder,
        )?;
        let client_auth = section.client_auth_type;
        ensure!(
            section.client_allowed_sans.is_none() || client_auth == ClientAuth::Required,
            "client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert"
        );
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .context(
                "no TLS is left; allow TLS12 or TLS13, and the usual cipher suites and curves",
            )?
            .with_client_cert_verifier(verifier(client_auth, authorities, provider)?)
            .with_single_cert(chain, key)
            .context("key_file must hold the key of the first certificate in cert_file")?;
        config.ignore_client_order = section.prefer_server_cipher_suites.unwrap_or(true);
        Ok(Self {
            acceptor: Arc::new(config).into(),
            client_auth,
            allowed_names: section.client_allowed_sans,
        })
    }

    pub fn needs_certificate(&self) -> bool {
        self.client_auth == ClientAuth::Required
    }

    /// `None` if the client is not let in.
    pub async fn accept(&self, stream: TcpStream) -> Option<TlsStream<TcpStream>> {
        let stream = self.acceptor.accept(stream).await;
        let stream = stream
            .inspect_err(|error| log::info!("a TLS handshake failed: {error}"))
            .ok()?;
        let Some(allowed) = &self.allowed_names else {
            return Some(stream);
        };
        let certificate =
            EndEntityCert::try_from(stream.get_ref().1.peer_certificates()?.first()?).ok()?;
        let has_name = |name: &String| match name.parse::<IpAddr>() {
            Ok(address) => certificate
                .verify_is_valid_for_subject_name(&ServerName::from(address))
                .is_ok(),
            Err(_) => certificate
                .valid_dns_names()
                .chain(certificate.valid_uri_names())
                .any(|it| it == name),
        };
        allowed.iter().any(has_name).then_some(stream)
    }
}

impl TlsSection {
    fn provider(&self) -> CryptoProvider {
        #[allow(
            deprecated,
            reason = "the provider with post-quantum keys needs a C library for each processor"
        )]
        let mut provider = ring::default_provider();
        if !self.cipher_suites.is_empty() {
            let is_named = |name: &str| self.cipher_suites.iter().any(|it| it == name);
            provider
                .cipher_suites
                .retain(|it| it.tls13().is_some() || it.suite().as_str().is_some_and(is_named));
        }
        if !self.curve_preferences.is_empty() {
            let known = |curve: &TlsCurve| {
                provider
                    .kx_groups
                    .iter()
                    .find(|it| it.name() == curve.group())
                    .copied()
            };
            provider.kx_groups = self.curve_preferences.iter().filter_map(known).collect();
        }
        provider
    }
}

fn certificates(key: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.with_context(|| {
        format!("{key}_file holds no certificate, or a damaged one; give it in PEM")
    })
}

fn verifier(
    kind: ClientAuth,
    authorities: Option<String>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>> {
    let authorities = match (kind, authorities) {
        (ClientAuth::Never, None) => return Ok(WebPkiClientVerifier::no_client_auth()),
        (ClientAuth::Never, Some(_)) => {
            bail!("client_ca_file needs client_auth_type: RequireAndVerifyClientCert")
        }
        (_, authorities) => authorities.context("this client_auth_type needs client_ca_file")?,
    };
    let mut roots = RootCertStore::empty();
    for certificate in certificates("client_ca", &authorities)? {
        roots.add(certificate).context("client_ca_file")?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
    Ok(match kind {
        ClientAuth::IfGiven => builder.allow_unauthenticated().build()?,
        _ => builder.build()?,
    })
}
