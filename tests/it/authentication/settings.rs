//! Flags that make no sense, and secrets that stay secret.

use super::*;

#[tokio::test]
async fn unsafe_or_incomplete_flags_stop_the_start() {
    let provider = Provider::start().await;
    let storage = Backend::Embedded.storage().await;
    for (flags, cause) in [
        (
            "--auth=jwt --auth-audience=a",
            "--auth-issuer or --auth-jwks-url",
        ),
        ("--auth-issuer=http://HOST", "needs --auth-audience"),
        ("--auth-audience=a", "needs --auth jwt or introspection"),
        ("--auth=none --auth-issuer=http://HOST", "needs --auth jwt"),
        ("--auth-enforce-scopes", "needs --auth jwt"),
        (
            "--auth-issuer=http://HOST --auth-realm=a",
            "needs --auth tokeninfo",
        ),
        ("--auth=tokeninfo", "--auth-tokeninfo-url"),
        ("--auth-issuer=ftp://HOST", "http or https"),
        ("--auth-jwks-url=http://a:hunter2@HOST", "password"),
        (
            "--auth=introspection --auth-issuer=http://HOST --auth-client-secret=hunter2",
            "--auth-client-id",
        ),
        (
            "--auth=introspection --auth-issuer=http://HOST --auth-client-secret-file=missing",
            "cannot read",
        ),
        (
            "--auth-issuer=http://HOST --auth-audience=a --auth-ca-file=Cargo.toml",
            "no PEM certificate",
        ),
    ] {
        let flags = flags.replace("HOST", provider.url().trim_start_matches("http://"));
        let process = Process::spawn(storage.serve_command().args(flags.split(' ')));
        let error = process.failure().await;
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{flags}: {error}"
        );
    }
}

#[test]
fn the_help_hides_the_secret() {
    let mut command = rioni();
    command.env("RIONI_AUTH_CLIENT_SECRET", "hunter2");
    let help = command.args(["serve", "--help"]).output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    assert!(help.contains("RIONI_AUTH_CLIENT_SECRET") && !help.contains("hunter2"));
}

#[tokio::test]
async fn the_fullest_log_holds_no_token_and_no_secret() {
    let provider = Provider::start().await;
    let storage = Backend::Embedded.storage().await;
    let (jwt, opaque) = (provider.token(alice()), provider.opaque_token(alice()));
    let introspection = ["--auth=introspection", "--auth-client-id=rioni"];
    for (flags, secret, token, status) in [
        (&[][..], Provider::SECRET, &jwt, 200),
        (&[][..], Provider::SECRET, &opaque, 401),
        (&introspection, Provider::SECRET, &opaque, 200),
        (&introspection, "hunter2", &opaque, 503),
    ] {
        let mut command = storage.serve_command();
        command.args(provider.flags()).args(flags);
        command
            .env("RIONI_LOG", "trace")
            .env("RIONI_AUTH_CLIENT_SECRET", secret);
        let mut process = Process::spawn(&mut command);
        let node = Api::new(process.listening_address().await);
        let reply = call(&node, token).await;
        let told = format!(
            "{} {:?} {}",
            reply.expect(status),
            reply.headers,
            process.stderr()
        );
        assert!(told.contains("TRACE") || told.contains("DEBUG"));
        assert_eq!(told.contains("check --auth-client-id"), status == 503);
        assert!(!told.contains(token) && !told.contains(secret), "{told}");
    }
}
