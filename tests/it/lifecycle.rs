//! Starting and stopping a node.

use tempfile::TempDir;
use tokio::net::{TcpSocket, TcpStream};

use crate::support::*;

on_both_backends!(sigterm_finishes_publishes_and_ends_streams);

const PASSWORD: &str = "hunter2secret";

async fn sigterm_finishes_publishes_and_ends_streams(backend: Backend) {
    let mut node = backend.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let mut stream = orders.stream("").await;
    orders.publish(numbered(0..1)).await;
    stream.next_event().await;
    let body = json!(numbered(1..3)).to_string();
    // The interim reply shows that the server has begun to read this request.
    let mut in_flight = node
        .begin_publish("orders", body.len(), &["Expect: 100-continue"])
        .await;
    in_flight.expect_status(100).await;

    node.process().signal("TERM");

    stream.rest().await;
    let address = node.address();
    eventually("the port to close", async || {
        TcpStream::connect(&address).await.is_err()
    })
    .await;
    in_flight.send(body).await;
    in_flight.expect_status(200).await;
    assert!(node.process().exit_status().await.success());
    assert_eq!(
        node.process().stdout(),
        format!("Rioni is listening on http://{address}\n")
    );

    node.restart().await;
    assert_eq!(orders.read_numbers().await, [0, 1, 2]);
}

#[tokio::test]
async fn takes_its_settings_from_the_environment() {
    let parent = TempDir::new().unwrap();
    let directory = parent.path().join("not yet/made?");
    let mut process = Process::spawn(
        rioni()
            .args(["serve", "--listen", "127.0.0.1:0"])
            .env("RIONI_DATA_DIR", &directory)
            .env("RIONI_DEFAULT_PARTITIONS", "3"),
    );

    let api = Api::new(process.listening_address().await);

    api.get("/health").await.expect(200);
    assert_eq!(
        api.create(undefined("orders")).await.bounds().await.len(),
        3
    );
    assert!(directory.read_dir().unwrap().next().is_some());
}

#[tokio::test]
async fn refuses_a_data_directory_that_is_in_use() {
    let node = Backend::Embedded.start(&[]).await;
    let orders = node.create(undefined("orders")).await;
    let mut second = node.storage().serve_command();
    let directory = second
        .get_args()
        .last()
        .unwrap()
        .to_str()
        .unwrap()
        .to_owned();

    let error = Process::spawn(&mut second).failure().await;

    assert!(error.contains(&directory), "{error}");
    orders.publish(numbered(0..1)).await;
    assert_eq!(orders.read_numbers().await, [0]);
}

/// Starts with the flags, and expects an error that names each cause and no password.
async fn assert_start_fails(flags: &[&str], causes: &[&str]) {
    let directory = TempDir::new().unwrap();
    let mut command = rioni();
    command
        .current_dir(&directory)
        .args(["serve", "--connect-timeout-ms", "2000"])
        .args(flags);
    if !flags.contains(&"--listen") {
        command.args(["--listen", "127.0.0.1:0"]);
    }
    let error = Process::spawn(&mut command).failure().await;
    assert!(
        !error.contains(PASSWORD),
        "{flags:?} shows the password: {error}"
    );
    for cause in causes {
        assert!(
            error.contains(cause),
            "{flags:?} does not name {cause}: {error}"
        );
    }
}

#[tokio::test]
async fn says_which_service_is_unreachable_without_the_password() {
    let storage = Backend::Kafka.storage().await;
    let (database, brokers) = (storage.database_url(), kafka_brokers());
    // Bound but not listening: it refuses connections, and nobody else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let closed = socket.local_addr().unwrap().to_string();

    let mut wrong_password = url::Url::parse(&database).unwrap();
    wrong_password.set_password(Some(PASSWORD)).unwrap();
    wrong_password.set_path("no_such_database");
    let real_port = wrong_password.port().unwrap_or(5432).to_string();
    for (url, address) in [
        (
            format!("postgres://rioni:{PASSWORD}@{closed}/rioni"),
            &closed,
        ),
        (
            format!("postgres://rioni@{closed}/rioni?password={PASSWORD}"),
            &closed,
        ),
        (wrong_password.to_string(), &real_port),
    ] {
        let flags = ["--database-url", &url, "--kafka-brokers", &brokers];
        assert_start_fails(&flags, &["Postgres", address]).await;
    }

    let secret = format!("--kafka-option=sasl.password={PASSWORD}");
    let flags = [
        "--database-url",
        &database,
        "--kafka-brokers",
        &closed,
        &secret,
    ];
    assert_start_fails(&flags, &["Kafka", &closed]).await;
}

#[tokio::test]
async fn refuses_bad_settings() {
    let storage = Backend::Kafka.storage().await;
    let (database, brokers) = (storage.database_url(), kafka_brokers());
    assert_start_fails(&["--kafka-brokers", &brokers], &["--database-url"]).await;
    assert_start_fails(&["--database-url", &database], &["--kafka-brokers"]).await;
    assert_start_fails(&["--max-nesting", "129"], &["--max-nesting"]).await;
    for (option, cause) in [
        ("acks=1", "acks"),
        ("enable.idempotence=false", "enable.idempotence"),
        ("auto.offset.reset=latest", "auto.offset.reset"),
        ("no.such.setting=1", "no.such.setting"),
    ] {
        let flags = [
            "--database-url",
            &database,
            "--kafka-brokers",
            &brokers,
            "--kafka-option",
            option,
        ];
        assert_start_fails(&flags, &[cause]).await;
    }

    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_start_fails(&["--listen", &address], &[&address]).await;
}
