//! A real Prometheus scrapes over TLS, with a password and with a client certificate.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fstrace_tests::{Lab, Process, fstrace, wait_until};
use serde_json::{Value, json};

use super::prometheus::Prometheus;
use super::server::{Server, get};
use crate::support::text;

/// Of "open sesame", as `htpasswd` writes it.
const HASH: &str = "$2y$06$.xSl4wySKbA2OO7fB19rDun6/wOsA1HfEea7AbSP8xIu.EincsYam";

struct Certificates(PathBuf);

impl Certificates {
    fn new(lab: &Lab) -> Result<Self> {
        let made = Self(lab.local_dir("certificates")?);
        for authority in ["ca", "other-ca"] {
            made.make(authority, &[])?;
        }
        Ok(made)
    }

    fn make(&self, name: &str, args: &[&str]) -> Result<()> {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let files = format!("-subj /CN={name} -keyout {name}.key -out {name}.crt");
        let mut openssl = Command::new("openssl");
        openssl
            .args(request.split(' '))
            .args(files.split(' '))
            .args(args);
        Process::output(openssl.current_dir(&self.0)).map(drop)
    }

    fn issue(&self, name: &str, authority: &str, holder: &str) -> Result<()> {
        let args = format!(
            "-CA {authority}.crt -CAkey {authority}.key -addext subjectAltName={holder} \
             -addext basicConstraints=CA:FALSE"
        );
        self.make(name, &Vec::from_iter(args.split(' ')))
    }

    fn serve(&self, lab: &Lab, more: &str) -> Result<Server> {
        self.issue("node", "ca", "IP:127.0.0.1")?;
        let file = self.0.join("web.yml");
        fs::write(
            &file,
            format!("tls_server_config:\n  cert_file: node.crt\n  key_file: node.key\n{more}"),
        )?;
        Server::start(lab, &lab.mount, &["--web.config.file", text(&file)])
    }

    /// Each scraper has its name, and what it sets besides trusting `ca`.
    fn scrape(&self, server: &Server, scrapers: Value) -> Result<Prometheus> {
        let scrapers = scrapers.as_object().cloned().unwrap_or_default();
        let jobs = scrapers.into_iter().map(|(name, mut job)| {
            job["job_name"] = name.into();
            job["scheme"] = "https".into();
            job["static_configs"] = json!([{"targets": [server.address]}]);
            if job["tls_config"]["ca_file"].is_null() {
                job["tls_config"]["ca_file"] = "ca.crt".into();
            }
            job
        });
        Prometheus::start(&self.0, jobs.collect())
    }
}

/// Waits until the scrapers with these names succeed, and all `count` have tried.
fn wait_for_only(prometheus: &Prometheus, count: usize, admitted: &[&str]) -> Result<()> {
    let mut tried = Vec::new();
    let waited = wait_until("the right scrapers are admitted", || {
        tried = prometheus.query("sort(up)")?;
        let up = tried.iter().filter(|it| it["value"][1] == "1");
        Ok(tried.len() == count && up.map(|it| &it["metric"]["job"]).eq(admitted))
    });
    waited.with_context(|| format!("{tried:#?}"))
}

fn assert_only_scraper(prometheus: &Prometheus, name: &str) -> Result<()> {
    let seen = prometheus.query("count by (job) (last_over_time(fstrace_build_info[1h]))")?;
    assert_eq!(
        Vec::from_iter(seen.iter().map(|it| &it["metric"]["job"])),
        [name]
    );
    Ok(())
}

pub fn password(lab: &Lab) -> Result<()> {
    let certificates = Certificates::new(lab)?;
    let server = certificates.serve(lab, &format!("basic_auth_users:\n  prometheus: {HASH}\n"))?;
    assert!(server.process.stderr().contains("serving https://"));
    let login = |user, password| json!({"username": user, "password": password});
    let right = login("prometheus", "open sesame");
    let prometheus = certificates.scrape(
        &server,
        json!({
            "right": {"basic_auth": right},
            "wrong": {"basic_auth": login("prometheus", "open barley")},
            "stranger": {"basic_auth": login("mallory", "open sesame")},
            "none": {},
            "renewed": {"basic_auth": right, "tls_config": {"ca_file": "other-ca.crt"}},
        }),
    )?;
    wait_for_only(&prometheus, 5, &["right"])?;
    assert_only_scraper(&prometheus, "right")?;
    assert!(
        get(server.address, "/metrics").is_err(),
        "it answers in plain text"
    );

    certificates.issue("node", "other-ca", "IP:127.0.0.1")?;
    wait_for_only(&prometheus, 5, &["renewed"])?;

    for (damaged, reason) in [
        ("tls_server_config: [", "cannot be used"),
        (
            &format!("basic_auth_users: {{prometheus: {HASH}}}"),
            "only a restart",
        ),
    ] {
        fs::write(certificates.0.join("web.yml"), damaged)?;
        wait_until("the file is refused", || {
            Ok(server.process.stderr().contains(reason))
        })?;
        assert!(
            get(server.address, "/metrics").is_err(),
            "it fell back to plain text"
        );
    }
    wait_for_only(&prometheus, 5, &["renewed"])?;
    server.stop()
}

pub fn client_certificate(lab: &Lab) -> Result<()> {
    let certificates = Certificates::new(lab)?;
    certificates.issue("right", "ca", "DNS:prometheus.example.org")?;
    certificates.issue("forged", "other-ca", "DNS:prometheus.example.org")?;
    certificates.issue("unlisted", "ca", "DNS:laptop.example.org")?;
    let settings = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n  \
                    client_allowed_sans: [prometheus.example.org]\n";
    let server = certificates.serve(lab, settings)?;
    let holder = |name| json!({"tls_config": {"cert_file": format!("{name}.crt"), "key_file": format!("{name}.key")}});
    let scrapers = json!({"right": holder("right"), "forged": holder("forged"), "unlisted": holder("unlisted"), "none": {}});
    let prometheus = certificates.scrape(&server, scrapers)?;
    wait_for_only(&prometheus, 4, &["right"])?;
    assert_only_scraper(&prometheus, "right")?;
    server.stop()
}

pub fn bad_files(lab: &Lab) -> Result<()> {
    let certificates = Certificates::new(lab)?;
    certificates.issue("node", "ca", "IP:127.0.0.1")?;
    let refusal = |file: &Path| {
        let mut serve = fstrace();
        serve
            .args(["serve", "--listen=0", "--web.config.file"])
            .arg(file);
        anyhow::Ok(Process::run(&mut serve)?.exited_with(1)?.stderr)
    };
    let file = certificates.0.join("web.yml");
    assert!(refusal(&file)?.contains("No such file"));
    for (rest, remedy) in [
        ("key_file: ca.key", "the key of the first certificate"),
        ("key_file: node.crt", "no private key"),
        (
            "key_file: node.key, client_ca_file: ca.crt",
            "needs client_auth_type",
        ),
        (
            "key_file: node.key, client_auth_type: RequireAndVerifyClientCert",
            "needs client_ca_file",
        ),
        (
            "key_file: node.key, client_allowed_sans: [a]",
            "needs client_auth_type",
        ),
        ("key_file: node.key, max_version: TLS11", "allow TLS12"),
    ] {
        fs::write(
            &file,
            format!("tls_server_config: {{cert_file: node.crt, {rest}}}"),
        )?;
        let said = refusal(&file)?;
        assert!(
            said.contains(remedy) && !said.contains("serving"),
            "{rest}: {said}"
        );
    }
    Ok(())
}
