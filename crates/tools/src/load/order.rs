//! Orders in the shape of `bench/order-event.json`, varied so that compression has honest work.

use chrono::{DateTime, SecondsFormat};
use fastrand::Rng;

const FIRST_NAMES: &str = "Jürgen Anna Mateusz Chloé Giorgi Nino Lars Sofia Emre Ingrid Pablo Aoife Luca Marta Henrik Yasmin";
const LAST_NAMES: &str = "Beispiel Kowalski Dubois Beridze Nielsen Rossi Yilmaz García Murphy Novák Jansen Virtanen Müller Silva Horvat Berg";
const STREETS: &str = "Musterstraße Lindenallee Bahnhofstraße Kirchweg Uferpromenade Marktplatz Schillerring Birkenpfad Hafengasse Mühlendamm";
const CITIES: &str =
    "Berlin Hamburg München Köln Wien Zürich Leipzig Graz Dortmund Basel Bremen Linz";
const MATERIALS: &str = "Organic-cotton Merino-wool Lightweight Slim-fit Waterproof Recycled Quilted Linen Oversized Ribbed";
const GOODS: &str =
    "T-shirt jeans trainers socks jacket cardigan scarf backpack trousers dress boots hoodie";
const LINES: &str = "Harbour Summit Meadow Metro Atlas Breeze Canyon Nordic";
const COLOURS: &str = "white black navy grey olive burgundy beige mustard teal coral";
/// 2024-03-15, so that a seed's events are the same on any day.
const EPOCH_MS: i64 = 1_710_460_800_000;

/// An event's text from the quote that closes its `eid` on.
pub fn after_eid(rng: &mut Rng) -> String {
    let created_ms = EPOCH_MS + rng.i64(0..86_400_000);
    let (created_at, occurred_at) = (time(created_ms), time(created_ms + rng.i64(1..5000)));
    let (items, cents): (Vec<_>, Vec<_>) = (0..rng.u32(3..=5)).map(|_| item(rng)).unzip();
    let (first, last) = (word(rng, FIRST_NAMES), word(rng, LAST_NAMES));
    let mailbox = format!("{first}.{last}").replace(|c: char| !c.is_ascii(), "");
    format!(
        concat!(
            r#"","occurred_at":"{}"}},"order_number":"{:014}","status":"{}","sales_channel":"{}","#,
            r#""created_at":"{}","currency":"{}","total_amount":{},"gift":{},"#,
            r#""customer":{{"customer_id":"{}","name":"{} {}","email":"{}{}@example.org"}},"#,
            r#""shipping_address":{{"street":"{} {}, {}, {}. OG","city":"{}","zip":"{:05}","country":"{}"}},"#,
            r#""items":[{}],"payment_method":"{}","tags":["{}","{}"]}}"#,
        ),
        occurred_at,
        rng.u64(..100_000_000_000_000),
        word(rng, "CREATED CONFIRMED SHIPPED DELIVERED CANCELLED"),
        word(rng, "mobile-app web-shop marketplace outlet"),
        created_at,
        word(rng, "EUR EUR CHF PLN"),
        price(cents.iter().sum()),
        rng.u8(..10) == 0,
        uuid::Builder::from_random_bytes(rng.u128(..).to_le_bytes()).into_uuid(),
        first,
        last,
        mailbox.to_lowercase(),
        rng.u32(..1000),
        word(rng, STREETS),
        rng.u32(1..200),
        word(rng, "Hinterhaus Vorderhaus Seitenflügel"),
        rng.u32(1..9),
        word(rng, CITIES),
        rng.u32(1000..100_000),
        word(rng, "DE AT CH"),
        items.join(","),
        word(rng, "CREDIT_CARD INVOICE DIRECT_DEBIT WALLET"),
        word(rng, "express standard pick-up"),
        word(rng, "first-order returning member voucher"),
    )
}

/// With its cost in cents.
fn item(rng: &mut Rng) -> (String, u32) {
    let (quantity, cents) = (rng.u32(1..=3), rng.u32(100..4000) * 5);
    let text = format!(
        r#"{{"sku":"{}-{}","title":"{} {} \"{}\", {}, size {}","quantity":{quantity},"unit_price":{}}}"#,
        code(rng, 9),
        code(rng, 9),
        word(rng, MATERIALS),
        word(rng, GOODS),
        word(rng, LINES),
        word(rng, COLOURS),
        rng.u32(28..48),
        price(cents),
    );
    (text, quantity * cents)
}

fn word(rng: &mut Rng, words: &'static str) -> &'static str {
    let count = memchr::memchr_iter(b' ', words.as_bytes()).count() + 1;
    words.split(' ').nth(rng.usize(..count)).unwrap_or(words)
}

fn code(rng: &mut Rng, length: usize) -> String {
    let characters = (0..length).map(|_| rng.digit(36).to_ascii_uppercase());
    characters.collect()
}

fn price(cents: u32) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

fn time(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}
