//! Delivery reports, gathered by append: its task is woken once, however many records it has.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use rdkafka::{
    Message,
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{BaseRecord, DeliveryResult, Producer as _},
};
use tokio::sync::oneshot;

use super::producers::Producer;

/// A record's offset, or why it failed. `None` while it is not sent or not reported.
pub type Report = Option<Result<i64, Code>>;
pub type Outgoing<'a> = BaseRecord<'a, [u8], [u8], usize>;

/// Of one producer. Each record travels with a number, and those of one append are consecutive.
#[derive(Default)]
pub struct Reports(Mutex<Open>);

#[derive(Default)]
struct Open {
    next_number: usize,
    /// By their first number.
    appends: BTreeMap<usize, Awaited>,
}

struct Awaited {
    reports: Vec<Report>,
    reported: usize,
    /// Once all records are sent: how many, and whom to wake.
    waiter: Option<(usize, oneshot::Sender<()>)>,
}

impl Reports {
    pub fn take(&self, delivery: &DeliveryResult<'_>, number: usize) {
        let report = match delivery {
            Ok(message) => Ok(message.offset()),
            Err((error, _)) => Err(error.rdkafka_error_code().unwrap_or(Code::Fail)),
        };
        let mut open = self.0.lock();
        // An append that has given up is gone, and the number is then past the end of the one before.
        if let Some((first, append)) = open.appends.range_mut(..=number).next_back()
            && let Some(slot) = append.reports.get_mut(number - first)
        {
            *slot = Some(report);
            append.reported += 1;
            let reported = append.reported;
            let waiter = append.waiter.take_if(|(sent, _)| *sent == reported);
            drop(open);
            drop(waiter);
        }
    }
}

/// One append's records on their way.
pub struct Sending<'a> {
    producer: &'a Producer,
    first_number: usize,
    sent: usize,
}

impl<'a> Sending<'a> {
    pub fn new(producer: &'a Producer, count: usize) -> Self {
        let append = Awaited {
            reports: vec![None; count],
            reported: 0,
            waiter: None,
        };
        let mut open = producer.native().context().reports.0.lock();
        let first_number = open.next_number;
        open.next_number += count.max(1);
        open.appends.insert(first_number, append);
        Self {
            producer,
            first_number,
            sent: 0,
        }
    }

    /// `index` is the record's place in the append, and in what [`Self::reports`] gives.
    pub fn send(&mut self, index: usize, mut record: Outgoing<'_>) -> Result<(), KafkaError> {
        record.delivery_opaque = self.first_number + index;
        (self.producer.native().send(record)).map_err(|(error, _)| error)?;
        self.sent += 1;
        Ok(())
    }

    /// Waits until every record that was sent is reported. librdkafka times records out by itself.
    pub async fn until_reported(&self) {
        let (waker, woken) = oneshot::channel();
        if let Some(append) = self.open().lock().appends.get_mut(&self.first_number) {
            append.waiter = Some((self.sent, waker)).filter(|_| append.reported < self.sent);
        }
        _ = woken.await;
    }

    pub fn reports(self) -> Vec<Report> {
        let append = self.open().lock().appends.remove(&self.first_number);
        append.map_or_else(Vec::new, |append| append.reports)
    }

    fn open(&self) -> &Mutex<Open> {
        &self.producer.native().context().reports.0
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        self.open().lock().appends.remove(&self.first_number);
    }
}
