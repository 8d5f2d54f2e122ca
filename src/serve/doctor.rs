//! `rioni doctor`: tries what `rioni serve` would need with the same flags, and says what to change.

use std::{path::Path, time::Duration};

use clap::Args;
use rioni_log::examine_kafka;
use rioni_model::finding::{Findings, Verdict};
use rioni_store::examine_postgres;
use rioni_terminal::output;
use rioni_tools::data::directory;
use serde_json::json;

use super::{
    Flags, auth_flags::AuthMode, kafka_settings, listeners, span_export, storage, wiring::Settings,
};

#[derive(Args)]
pub struct Arguments {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

type Sections = Vec<(&'static str, Findings)>;

pub async fn run(Arguments { json, flags }: Arguments) -> anyhow::Result<()> {
    let sections = examine(&flags).await;
    let all = || {
        sections
            .iter()
            .flat_map(|(part, findings)| findings.0.iter().map(move |it| (part, it)))
    };
    if json {
        let items =
            all().map(|(part, it)| json!({"part": part, "verdict": it.verdict, "text": it.text}));
        output::json(json!({"findings": Vec::from_iter(items)}))?;
    } else {
        output::table(
            ["PART", "VERDICT", "FINDING"],
            all().map(|(part, it)| [(*part).to_owned(), it.verdict.to_string(), it.text.clone()]),
        )?;
    }
    match all().filter(|(_, it)| it.verdict == Verdict::Fault).count() {
        0 => Ok(()),
        1 => anyhow::bail!("one fault would keep Rioni from its work"),
        count => anyhow::bail!("{count} faults would keep Rioni from its work"),
    }
}

async fn examine(flags: &Flags) -> Sections {
    let mut of_flags = Findings::default();
    let checked = async {
        let address = listeners::address(flags, "--listen", &flags.listen).await?;
        listeners::quic(flags, flags.network.tls()?).await?;
        span_export::endpoint(flags.operation.otlp_endpoint.as_deref())?;
        anyhow::Ok((address, Settings::of(flags)?, storage::shared(flags)?))
    };
    let checked = of_flags.tried("start with these flags", checked.await, "");
    if let Some((address, ..)) = &checked
        && let Err(error) = std::net::TcpListener::bind(address)
    {
        // No fault, since a node with these flags may be running there.
        of_flags.add(
            Verdict::Warning,
            format!("Cannot listen on {address} now: {error}"),
        );
    }
    let mut sections = vec![("flags", of_flags)];
    let Some((_, settings, shared)) = checked else {
        return sections;
    };
    match shared {
        Some((url, brokers)) => {
            let (wait, connections) = (
                flags.times.connect_timeout,
                flags.storage.database_connections,
            );
            let (postgres, kafka) = tokio::join!(
                examine_postgres(&url, connections, wait),
                of_kafka(flags, brokers, &settings)
            );
            sections.extend([("postgres", postgres), ("kafka", kafka)]);
        }
        None => sections.push(("embedded", of_directory(&flags.storage.data_dir).await)),
    }
    let mut of_registries = Findings::default();
    for registry in &settings.schema_registries {
        of_registries.tried(
            &format!("ask {}", registry.address()),
            registry.examine().await,
            "",
        );
    }
    sections.extend([
        ("callers", of_callers(flags, &settings).await),
        ("registry", of_registries),
    ]);
    sections
}

async fn of_kafka(flags: &Flags, brokers: &str, settings: &Settings) -> Findings {
    let limits = settings.catalog.limits;
    let retentions = [limits.retention_default_ms, limits.retention_max_ms]
        .map(|ms| Duration::from_millis(ms.unsigned_abs()));
    match kafka_settings(&flags.storage, brokers, flags.times.connect_timeout) {
        Ok(kafka) => {
            examine_kafka(
                kafka,
                flags.log_settings(),
                &flags.storage.kafka_topic_prefix,
                retentions,
            )
            .await
        }
        Err(error) => {
            let mut findings = Findings::default();
            findings.add(Verdict::Fault, format!("{error:#}"));
            findings
        }
    }
}

async fn of_directory(path: &Path) -> Findings {
    let mut findings = Findings::default();
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let nearest = whole.ancestors().find(|it| it.exists()).unwrap_or(path);
    findings.tried(
        &format!("write in {}", nearest.display()),
        tempfile::tempfile_in(nearest),
        "Choose another --data-dir",
    );
    findings.tried("use its format", directory::expect_usable(path).await, "");
    findings.add(
        Verdict::Warning,
        "The embedded store has one copy of each event. Take backups, or use Kafka and Postgres",
    );
    findings
}

async fn of_callers(flags: &Flags, settings: &Settings) -> Findings {
    let mut findings = Findings::default();
    let Some(authentication) = &settings.authentication else {
        findings.add(
            Verdict::Warning,
            "Authentication is off, so whoever can reach the port may do everything",
        );
        return findings;
    };
    authentication.tokens.examine(&mut findings).await;
    findings.warn_if(
        flags.auth.mode() == Some(AuthMode::Tokens)
            && flags.auth.auth_tokens_file.is_none()
            && flags.auth.auth_issuers_file.is_none(),
        "On a new store nobody has a token to make the first one with. Pass --auth-tokens-file",
    );
    let rights = flags.access.static_rights();
    findings.warn_if(
        rights.admins.is_empty(),
        "There is no --admin, so on a new store nobody can change the gateway's settings",
    );
    findings.warn_if(
        !rights.require_authorization,
        "An event type without authorization is open to every caller. Pass --require-authorization",
    );
    findings
}
