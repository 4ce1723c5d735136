//! Takes the file of `--web.config.file`, in the format of Prometheus's exporters, and gives who may
//! ask for the metrics and how. What it does not understand is an error, and never passed over.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use axum::http::{HeaderMap, HeaderName};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;

use super::passwords::PasswordHashes;
use super::tls::{TlsSection, TlsServer};

const MOST_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WebConfigFile {
    /// A section with nothing in it is `Some(None)`, and must not pass for none.
    #[serde(deserialize_with = "present")]
    tls_server_config: Option<Option<TlsSection>>,
    http_server_config: HttpSection,
    #[serde(deserialize_with = "present")]
    basic_auth_users: Option<Option<BTreeMap<String, String>>>,
}

fn present<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpSection {
    /// Clients fall back to HTTP/1.1 by themselves.
    #[serde(rename = "http2")]
    _http2: bool,
    headers: BTreeMap<String, String>,
}

/// By default anyone may ask, in plain text.
#[derive(Default)]
pub struct WebConfig {
    pub tls: Option<TlsServer>,
    pub passwords: Option<PasswordHashes>,
    /// For every answer.
    pub headers: HeaderMap,
}

impl WebConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        let config = read_text(path).and_then(|text| Self::parse(&text, folder));
        config.with_context(|| format!("--web.config.file {} cannot be used", path.display()))
    }

    fn parse(text: &str, folder: &Path) -> Result<Self> {
        let file: Option<WebConfigFile> = serde_yaml_ng::from_str(text).context(
            "it must be plain YAML, indented with ordinary spaces, and have only known keys",
        )?;
        let file = file.unwrap_or_default();
        let mut headers = HeaderMap::new();
        for (name, value) in &file.http_server_config.headers {
            let wrong = || format!("the header {name} is malformed");
            headers.insert(
                name.parse::<HeaderName>().with_context(wrong)?,
                value.parse().with_context(wrong)?,
            );
        }
        let tls = file
            .tls_server_config
            .map(|it| TlsServer::new(it.unwrap_or_default(), folder));
        let passwords = file
            .basic_auth_users
            .map(|it| PasswordHashes::new(it.unwrap_or_default()));
        ensure!(
            tls.is_some() || passwords.is_some() || !headers.is_empty(),
            "it sets nothing; give tls_server_config or basic_auth_users, or leave the flag out"
        );
        Ok(Self {
            tls: tls.transpose()?,
            passwords: passwords.transpose()?,
            headers,
        })
    }

    /// A file that is caught half written must not open what was closed.
    pub fn check_follows(&self, earlier: &Self) -> Result<()> {
        let guards = |it: &Self| {
            let asks_for_certificates = it.tls.as_ref().is_some_and(TlsServer::needs_certificate);
            [
                it.tls.is_some(),
                asks_for_certificates,
                it.passwords.is_some(),
            ]
        };
        ensure!(
            guards(earlier)
                .into_iter()
                .zip(guards(self))
                .all(|(had, has)| has || !had),
            "only a restart turns off TLS, client certificates or passwords"
        );
        Ok(())
    }
}

/// PEM that stands in the file itself under `key`, or in another that `key_file` names.
pub fn pem(
    key: &str,
    inline: Option<String>,
    file: Option<PathBuf>,
    folder: &Path,
) -> Result<Option<String>> {
    match (inline, file) {
        (Some(_), Some(_)) => bail!("give {key} or {key}_file, not both"),
        (_, Some(file)) => {
            let path = folder.join(file);
            let text = read_text(&path).with_context(|| format!("{key}_file {}", path.display()));
            text.map(Some)
        }
        (inline, None) => Ok(inline),
    }
}

fn read_text(path: &Path) -> Result<String> {
    let mut file = File::open(path)?.take(MOST_BYTES);
    let text = io::read_to_string(DecodeReaderBytes::new(&mut file));
    ensure!(
        file.limit() > 0,
        "it has 1 MiB or more; is it the right file?"
    );
    Ok(text?.trim_start_matches('\u{feff}').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn users() -> String {
        format!(
            "basic_auth_users:\n  alice: {}\n",
            bcrypt::hash("secret", 4).unwrap()
        )
    }

    fn read(bytes: &[u8]) -> Result<WebConfig> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, bytes)?;
        WebConfig::read(file.path())
    }

    #[test]
    fn a_file_that_would_guard_less_than_it_seems_to_is_refused() {
        for (text, remedy) in [
            ("", "sets nothing"),
            ("# basic_auth_users:\n", "sets nothing"),
            ("tls_server_config:\n", "cert_file"),
            (
                "tls_config:\n  cert_file: a\n",
                "unknown field `tls_config`",
            ),
            (
                "tls_server_config:\ncert_file: a\n",
                "unknown field `cert_file`",
            ),
            (
                "tls_server_config:\n  cert_file: a\n  key_file: b\n",
                "cert_file",
            ),
            (
                "tls_server_config:\n  cert: a\n  key: b\n",
                "no certificate",
            ),
            (
                "tls_server_config:\n  client_auth_type: RequireAnyClientCert\n",
                "RequireAndVerifyClientCert",
            ),
            ("basic_auth_users:\n", "names no user"),
            ("basic_auth_users:\n  alice: secret\n", "bcrypt"),
            ("rate_limit:\n  burst: 1\n", "unknown field `rate_limit`"),
            (
                "http_server_config:\n  headers:\n    a b: c\n",
                "header a b",
            ),
            (&"#".repeat(1 << 20), "1 MiB"),
        ] {
            let error = format!("{:#}", read(text.as_bytes()).err().unwrap());
            assert!(
                error.contains(remedy) && !error.contains("secret"),
                "{text:.80}: {error}"
            );
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_alike() {
        let text = format!("\u{feff}{}", users().replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.as_bytes(), &utf16] {
            assert!(read(bytes).unwrap().passwords.is_some());
        }
    }

    #[test]
    fn a_later_file_may_add_a_guard_but_drop_none() {
        let (open, closed) = (WebConfig::default(), read(users().as_bytes()).unwrap());
        assert!(closed.check_follows(&open).is_ok() && closed.check_follows(&closed).is_ok());
        assert!(open.check_follows(&closed).is_err());
    }
}
