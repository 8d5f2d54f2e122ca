//! The flags that say how callers are identified.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum};
use reqwest::Certificate;
use rioni_model::access::Attribute;
use rioni_runtime::secret_file;
use rioni_server::{
    Authentication, RouteScopes,
    auth::{
        Authenticator, ClaimNames, Endpoint, Introspection, Jwt, JwtRules, KeySet, KeyTimes,
        Lookup, Protocol, Provider, Tokeninfo, parse_url,
    },
};
use url::{Host, Url};

use super::flags::{millis, millis_or_zero};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum AuthMode {
    /// Everyone who can reach the port may do everything
    None,
    /// Signed tokens, checked with the provider's public keys
    Jwt,
    /// Tokens that the provider is asked about (RFC 7662)
    Introspection,
    /// Tokens that a tokeninfo service is asked about, as Nakadi does
    Tokeninfo,
}

#[derive(Args)]
#[command(next_help_heading = "Authentication")]
pub struct AuthFlags {
    /// How callers are identified. Without this flag or an issuer, Rioni listens on loopback only
    #[arg(long, env = "RIONI_AUTH", value_name = "MODE")]
    auth: Option<AuthMode>,
    /// The OpenID provider, exactly as in its tokens' iss; implies --auth jwt
    #[arg(long, env = "RIONI_AUTH_ISSUER", value_name = "URL")]
    pub auth_issuer: Option<String>,
    /// What a token's aud must hold; may be repeated, and then one is enough
    #[arg(
        long,
        env = "RIONI_AUTH_AUDIENCE",
        value_delimiter = ',',
        value_name = "TEXT"
    )]
    pub auth_audience: Vec<String>,
    /// The provider's keys, in place of discovery; implies --auth jwt
    #[arg(
        long,
        env = "RIONI_AUTH_JWKS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    auth_jwks_url: Option<String>,
    /// Refuse a JWT whose typ is not at+jwt (RFC 9068)
    #[arg(long, env = "RIONI_AUTH_REQUIRE_AT_JWT")]
    auth_require_at_jwt: bool,
    /// The introspection endpoint, in place of discovery
    #[arg(
        long,
        env = "RIONI_AUTH_INTROSPECTION_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    auth_introspection_url: Option<String>,
    /// Rioni's own client at the provider, for introspection
    #[arg(long, env = "RIONI_AUTH_CLIENT_ID", value_name = "TEXT")]
    auth_client_id: Option<String>,
    /// That client's secret
    #[arg(
        long,
        env = "RIONI_AUTH_CLIENT_SECRET",
        hide_env_values = true,
        allow_hyphen_values = true,
        value_name = "TEXT"
    )]
    auth_client_secret: Option<String>,
    /// A file that holds that client's secret
    #[arg(
        long,
        env = "RIONI_AUTH_CLIENT_SECRET_FILE",
        conflicts_with = "auth_client_secret",
        value_name = "FILE"
    )]
    auth_client_secret_file: Option<PathBuf>,
    /// The tokeninfo endpoint
    #[arg(
        long,
        env = "RIONI_AUTH_TOKENINFO_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    auth_tokeninfo_url: Option<String>,
    /// Tokeninfo: admit only this realm; may be repeated
    #[arg(
        long,
        env = "RIONI_AUTH_REALM",
        value_delimiter = ',',
        value_name = "TEXT"
    )]
    auth_realm: Vec<String>,
    /// The certificate authorities to trust for the provider, as PEM, in place of the system's
    #[arg(long, env = "RIONI_AUTH_CA_FILE", value_name = "FILE")]
    auth_ca_file: Option<PathBuf>,
    /// Claims for `user`; the first that a token has counts [default: sub; with tokeninfo, uid]
    #[arg(
        long,
        env = "RIONI_AUTH_USER_CLAIM",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    auth_user_claim: Option<Vec<String>>,
    /// Claims for `service`; the first that a token has counts
    #[arg(
        long,
        env = "RIONI_AUTH_SERVICE_CLAIM",
        default_value = "client_id,azp",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    auth_service_claim: Vec<String>,
    /// Claims for `team`; all count
    #[arg(
        long,
        env = "RIONI_AUTH_TEAM_CLAIM",
        default_value = "groups",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    auth_team_claim: Vec<String>,
    /// Claims for `scope`; all count
    #[arg(
        long,
        env = "RIONI_AUTH_SCOPE_CLAIM",
        default_value = "scope,scp",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    auth_scope_claim: Vec<String>,
    /// Claims for the caller's name, tried before its user and its service
    #[arg(
        long,
        env = "RIONI_AUTH_NAME_CLAIM",
        value_delimiter = ',',
        value_name = "LIST"
    )]
    auth_name_claim: Vec<String>,
    /// Require each route's scope
    #[arg(long, env = "RIONI_AUTH_ENFORCE_SCOPES")]
    auth_enforce_scopes: bool,
    /// The scope to read events and use subscriptions
    #[arg(long, env = "RIONI_AUTH_READ_SCOPE", default_value = "nakadi.event_stream.read", value_parser = scope, value_name = "SCOPE")]
    auth_read_scope: Attribute,
    /// The scope to publish and delete events
    #[arg(long, env = "RIONI_AUTH_WRITE_SCOPE", default_value = "nakadi.event_stream.write", value_parser = scope, value_name = "SCOPE")]
    auth_write_scope: Attribute,
    /// The scope to create and change event types
    #[arg(long, env = "RIONI_AUTH_EVENT_TYPE_SCOPE", default_value = "nakadi.event_type.write", value_parser = scope, value_name = "SCOPE")]
    auth_event_type_scope: Attribute,
    /// The scope to delete event types
    #[arg(long, env = "RIONI_AUTH_CONFIG_SCOPE", default_value = "nakadi.config.write", value_parser = scope, value_name = "SCOPE")]
    auth_config_scope: Attribute,
    /// How long a request waits for the provider
    #[arg(long = "auth-timeout-ms", env = "RIONI_AUTH_TIMEOUT_MS", default_value = "5000", value_parser = millis, value_name = "MS")]
    auth_timeout: Duration,
    /// How far the provider's clock may be off, for exp and nbf; whole seconds count
    #[arg(long = "auth-leeway-ms", env = "RIONI_AUTH_LEEWAY_MS", default_value = "5000", value_parser = millis_or_zero, value_name = "MS")]
    auth_leeway: Duration,
    /// How long an answer from introspection or tokeninfo is used
    #[arg(long = "auth-cache-ms", env = "RIONI_AUTH_CACHE_MS", default_value = "10000", value_parser = millis_or_zero, value_name = "MS")]
    auth_cache: Duration,
    /// The time between routine fetches of the provider's keys
    #[arg(long = "auth-keys-refresh-ms", env = "RIONI_AUTH_KEYS_REFRESH_MS", default_value = "60000", value_parser = millis, value_name = "MS")]
    auth_keys_refresh: Duration,
    /// The least time between two fetches for unknown keys
    #[arg(long = "auth-keys-pause-ms", env = "RIONI_AUTH_KEYS_PAUSE_MS", default_value = "5000", value_parser = millis, value_name = "MS")]
    auth_keys_pause: Duration,
}

impl AuthFlags {
    /// `None` if the operator has made no choice.
    pub fn mode(&self) -> Option<AuthMode> {
        let implied = self.auth_issuer.is_some() || self.auth_jwks_url.is_some();
        self.auth.or(implied.then_some(AuthMode::Jwt))
    }

    /// Does not wait for the provider.
    pub fn authentication(&self) -> anyhow::Result<Option<Authentication>> {
        let mode = self.mode().unwrap_or(AuthMode::None);
        self.refuse_idle_flags(mode)?;
        let tokens = match mode {
            AuthMode::None => return Ok(None),
            AuthMode::Jwt => self.jwt()?,
            AuthMode::Introspection => self.lookup(self.introspection()?, "sub")?,
            AuthMode::Tokeninfo => self.lookup(self.tokeninfo()?, "uid")?,
        };
        let scopes = self.auth_enforce_scopes.then(|| RouteScopes {
            read: self.auth_read_scope.clone(),
            write: self.auth_write_scope.clone(),
            event_type: self.auth_event_type_scope.clone(),
            config: self.auth_config_scope.clone(),
        });
        Ok(Some(Authentication { tokens, scopes }))
    }

    /// Whoever passes one of these counts on a check, which must not be left out in silence.
    fn refuse_idle_flags(&self, mode: AuthMode) -> anyhow::Result<()> {
        use AuthMode::{Introspection, Jwt, Tokeninfo};
        let only = |modes: &[AuthMode], flag: &str, given: bool| {
            let names = modes.iter().filter_map(ValueEnum::to_possible_value);
            let names: Vec<_> = names.map(|name| name.get_name().to_owned()).collect();
            let needed = names.join(" or ");
            ensure!(
                !given || modes.contains(&mode),
                "--auth-{flag} needs --auth {needed}"
            );
            Ok(())
        };
        let (openid, any) = ([Jwt, Introspection], [Jwt, Introspection, Tokeninfo]);
        only(&openid, "issuer", self.auth_issuer.is_some())?;
        only(&openid, "audience", !self.auth_audience.is_empty())?;
        only(&[Jwt], "jwks-url", self.auth_jwks_url.is_some())?;
        only(&[Jwt], "require-at-jwt", self.auth_require_at_jwt)?;
        only(
            &[Introspection],
            "introspection-url",
            self.auth_introspection_url.is_some(),
        )?;
        only(&[Introspection], "client-id", self.auth_client_id.is_some())?;
        only(
            &[Tokeninfo],
            "tokeninfo-url",
            self.auth_tokeninfo_url.is_some(),
        )?;
        only(&[Tokeninfo], "realm", !self.auth_realm.is_empty())?;
        only(&any, "enforce-scopes", self.auth_enforce_scopes)
    }

    fn jwt(&self) -> anyhow::Result<Authenticator> {
        let endpoint = self.endpoint("--auth-jwks-url", self.auth_jwks_url.as_deref())?;
        ensure!(
            !self.auth_audience.is_empty() && !self.auth_audience.contains(&String::new()),
            "--auth jwt needs --auth-audience, or tokens meant for other services would pass"
        );
        if self.auth_issuer.is_none() {
            tracing::warn!("without --auth-issuer, the issuer of a token is not checked");
        }
        let rules = JwtRules {
            issuer: self.auth_issuer.clone(),
            audiences: self.auth_audience.clone(),
            leeway: self.auth_leeway,
            require_at_jwt: self.auth_require_at_jwt,
            claims: self.claim_names("sub"),
        };
        let times = KeyTimes {
            refresh: self.auth_keys_refresh,
            pause: self.auth_keys_pause,
        };
        let keys = KeySet::new(self.provider()?, endpoint, times);
        Ok(Authenticator::Jwt(Box::new(Jwt::start(rules, keys))))
    }

    fn lookup(&self, protocol: Protocol, user_claim: &str) -> anyhow::Result<Authenticator> {
        let claims = self.claim_names(user_claim);
        let lookup = Lookup::new(self.provider()?, protocol, claims, self.auth_cache);
        Ok(Authenticator::Lookup(Arc::new(lookup)))
    }

    fn introspection(&self) -> anyhow::Result<Protocol> {
        let url = self.auth_introspection_url.as_deref();
        let endpoint = self.endpoint("--auth-introspection-url", url)?;
        let secret = match &self.auth_client_secret_file {
            Some(file) => Some(
                read("--auth-client-secret-file", file)?
                    .trim_end_matches(['\r', '\n'])
                    .to_owned(),
            ),
            None => self.auth_client_secret.clone(),
        };
        let secret = secret.filter(|secret| !secret.is_empty());
        let (client_id, client_secret) = self.auth_client_id.clone().zip(secret).context(
            "--auth introspection needs --auth-client-id, and --auth-client-secret or --auth-client-secret-file",
        )?;
        Ok(Protocol::Introspection(Box::new(Introspection {
            endpoint,
            client_id,
            client_secret,
            issuer: self.auth_issuer.clone(),
            audiences: self.auth_audience.clone(),
            leeway: self.auth_leeway,
        })))
    }

    fn tokeninfo(&self) -> anyhow::Result<Protocol> {
        let url = self.auth_tokeninfo_url.as_deref();
        let url = url.context("--auth tokeninfo needs --auth-tokeninfo-url")?;
        Ok(Protocol::Tokeninfo(Tokeninfo {
            url: provider_url("--auth-tokeninfo-url", url)?,
            realms: self.auth_realm.clone(),
        }))
    }

    fn endpoint(&self, flag: &'static str, url: Option<&str>) -> anyhow::Result<Endpoint> {
        match (url, &self.auth_issuer) {
            (Some(url), _) => provider_url(flag, url).map(Endpoint::Given),
            (None, Some(issuer)) => {
                provider_url("--auth-issuer", issuer).map(|_| Endpoint::of_issuer(issuer))
            }
            (None, None) => bail!("this --auth mode needs --auth-issuer or {flag}"),
        }
    }

    fn provider(&self) -> anyhow::Result<Provider> {
        let authorities = |file| {
            Certificate::from_pem_bundle(read("--auth-ca-file", file)?.as_bytes())
                .ok()
                .filter(|certificates| !certificates.is_empty())
                .context("--auth-ca-file holds no PEM certificate")
        };
        let authorities = self.auth_ca_file.as_deref().map(authorities).transpose()?;
        Provider::new(self.auth_timeout, authorities)
    }

    fn claim_names(&self, user_claim: &str) -> ClaimNames {
        ClaimNames {
            user: (self.auth_user_claim.clone()).unwrap_or_else(|| vec![user_claim.to_owned()]),
            service: self.auth_service_claim.clone(),
            team: self.auth_team_claim.clone(),
            scope: self.auth_scope_claim.clone(),
            name: self.auth_name_claim.clone(),
        }
    }
}

fn read(flag: &str, file: &Path) -> anyhow::Result<String> {
    secret_file::read(file).with_context(|| format!("cannot read {flag} {}", file.display()))
}

fn provider_url(flag: &'static str, text: &str) -> anyhow::Result<Url> {
    let url = parse_url(text).context(flag)?;
    let local = match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if url.scheme() == "http" && !local {
        tracing::warn!("{flag} is plain HTTP: whoever can change that traffic can pass as anyone");
    }
    Ok(url)
}

fn scope(text: &str) -> Result<Attribute, String> {
    let allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
    if text.is_empty() || !text.bytes().all(allowed) {
        return Err("expected ASCII without spaces, quotes and backslashes".to_owned());
    }
    format!("scope:{text}").parse()
}
