//! Flags, the tables, and mistakes in them.

use super::*;

async fn failure(command: &mut Command) -> String {
    Process::spawn(command).failure().await
}

#[tokio::test]
async fn a_table_of_any_name_can_be_made_twice_and_used_over_tls() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    let flag = r#"--table=My shop.out"; {box} --"#;
    let table = r#""My shop"."out""; {box} --""#;
    shop.run(r#"CREATE SCHEMA "My shop""#).await;
    shop.run(&definition_of_tables(&[flag]).repeat(2)).await;
    shop.run(&insertion("orders", 0..10).replace("rioni_outbox", table))
        .await;
    let authority = required_variable("RIONI_TEST_DATABASE_CA");
    let url = format!("{}?sslmode=verify-full&sslrootcert={authority}", shop.url);
    let (_file, path) = crate::command_line::run::file(url + "\n");
    let _outbox = Process::spawn(
        rioni()
            .args(["outbox", flag, "--url", &node.address()])
            .envs([
                ("RIONI_OUTBOX_DATABASE_URL_FILE", &*path),
                ("NO_PROXY", "127.0.0.1"),
            ]),
    );
    let left = format!("SELECT key FROM {table}");
    eventually("the rows to go", async || {
        shop.texts(&left).await.is_empty()
    })
    .await;
    assert_stored(&orders, 0..10).await;
}

#[tokio::test]
async fn a_mistake_at_the_start_is_named_and_no_password_is_shown() {
    let (shop, node, _orders) = start(Backend::Embedded).await;
    let mut with_the_buses_own = rioni();
    with_the_buses_own
        .args(["outbox", "--url", &node.address()])
        .env("RIONI_DATABASE_URL", &shop.url);
    let told = failure(&mut with_the_buses_own).await;
    assert!(told.contains("RIONI_OUTBOX_DATABASE_URL"), "{told}");

    let told = failure(command(&shop.url, &node).arg("--table=absent")).await;
    assert!(
        told.contains("absent") && told.contains("--print-table"),
        "{told}"
    );

    let mut wrong = url::Url::parse(&shop.url).unwrap();
    wrong.set_password(Some("hunter2")).unwrap();
    for (url, cause) in [
        (wrong.to_string(), "password authentication failed"),
        (format!("{wrong}?sslmod=require"), "parameter number 1"),
    ] {
        let told = failure(&mut command(&url, &node)).await;
        assert!(told.contains(cause) && !told.contains("hunter2"), "{told}");
    }

    let gate = Gate::before(&node, &[]).await;
    gate.plan().closed_with = Some(404);
    let told = failure(&mut command(&shop.url, &gate.api)).await;
    assert!(told.contains("needs a Rioni"), "{told}");
}

#[tokio::test]
async fn a_missing_right_is_named_and_the_named_rights_are_enough() {
    let (mut shop, node, orders) = start(Backend::Embedded).await;
    // A role that every Postgres has, and that has no right on tables.
    let url = format!("{}?options=-c%20role%3Dpg_read_all_settings", shop.url);
    let told = failure(&mut command(&url, &node)).await;
    assert!(told.contains("permission denied"), "{told}");
    let grant = told[told.find("GRANT").unwrap()..].replace("...", "pg_read_all_settings");
    shop.run(&grant).await;

    shop.run("ALTER TABLE rioni_outbox ENABLE ROW LEVEL SECURITY")
        .await;
    let told = failure(&mut command(&url, &node)).await;
    assert!(told.contains("row-level security"), "{told}");
    shop.run("ALTER TABLE rioni_outbox DISABLE ROW LEVEL SECURITY")
        .await;

    shop.insert(0..10).await;
    let _outbox = Process::spawn(&mut command(&url, &node));
    shop.until_empty().await;
    assert_stored(&orders, 0..10).await;
}
