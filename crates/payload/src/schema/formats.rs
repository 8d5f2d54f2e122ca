//! The values of `format` that Nakadi checks in its own way.

use std::{collections::HashSet, sync::LazyLock};

/// The only formats that are asserted up to draft 7.
pub const ASSERTED_BY_NAKADI: &[&str] = &[
    "date-time",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uri",
    "iso-4217",
    "ISO-4217",
];

/// ISO 4217, with the withdrawn codes that Java, and so Nakadi, still accepts.
const CURRENCIES: &str = "\
    ADP AED AFA AFN ALL AMD ANG AOA ARS ATS AUD AWG AYM AZM AZN BAM BBD BDT BEF BGL BGN BHD BIF \
    BMD BND BOB BOV BRL BSD BTN BWP BYB BYN BYR BZD CAD CDF CHE CHF CHW CLF CLP CNY COP COU CRC \
    CSD CUC CUP CVE CYP CZK DEM DJF DKK DOP DZD EEK EGP ERN ESP ETB EUR FIM FJD FKP FRF GBP GEL \
    GHC GHS GIP GMD GNF GRD GTQ GWP GYD HKD HNL HRK HTG HUF IDR IEP ILS INR IQD IRR ISK ITL JMD \
    JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LTL LUF LVL LYD MAD MDL MGA \
    MGF MKD MMK MNT MOP MRO MRU MTL MUR MVR MWK MXN MXV MYR MZM MZN NAD NGN NIO NLG NOK NPR NZD \
    OMR PAB PEN PGK PHP PKR PLN PTE PYG QAR ROL RON RSD RUB RUR RWF SAR SBD SCR SDD SDG SEK SGD \
    SHP SIT SKK SLE SLL SOS SRD SRG SSP STD STN SVC SYP SZL THB TJS TMM TMT TND TOP TPE TRL TRY \
    TTD TWD TZS UAH UGX USD USN USS UYI UYU UYW UZS VEB VED VEF VES VND VUV WST XAD XAF XAG XAU \
    XBA XBB XBC XBD XCD XCG XDR XFO XFU XOF XPD XPF XPT XSU XTS XUA XXX YER YUM ZAR ZMK ZMW ZWD \
    ZWG ZWL ZWN ZWR";

pub fn is_currency(text: &str) -> bool {
    static CODES: LazyLock<HashSet<&str>> = LazyLock::new(|| CURRENCIES.split(' ').collect());
    CODES.contains(text)
}

/// `YYYY-MM-DDThh:mm:ss`, up to nine decimals, then `Z` or `±hh:mm`. No leap second.
pub fn is_date_time(text: &str) -> bool {
    Scanner(text.as_bytes()).date_time().is_some()
}

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn date_time(&mut self) -> Option<()> {
        self.date()?;
        self.one_of(b"Tt")?;
        self.hours_and_minutes()
            .filter(|&minutes| minutes < 24 * 60)?;
        self.one_of(b":")?;
        self.number(2).filter(|&seconds| seconds < 60)?;
        if self.one_of(b".").is_some() {
            self.number(self.digits_ahead().min(9))?;
        }
        if self.one_of(b"Zz").is_none() {
            self.one_of(b"+-")?;
            self.hours_and_minutes()
                .filter(|&minutes| minutes <= 18 * 60)?;
        }
        self.0.is_empty().then_some(())
    }

    fn date(&mut self) -> Option<()> {
        let sign = self.one_of(b"+-");
        let width = self.digits_ahead();
        let year = match (sign, width) {
            (None, 4) | (Some(b'+'), 5..=9) => self.number(width)?,
            (Some(b'-'), 4..=9) => self.number(width).filter(|&year| year > 0)?,
            _ => return None,
        };
        self.one_of(b"-")?;
        let month = self.number(2)?;
        self.one_of(b"-")?;
        // The calendar repeats every 400 years, and chrono's years have only six digits.
        chrono::NaiveDate::from_ymd_opt((year % 400).cast_signed(), month, self.number(2)?)?;
        Some(())
    }

    fn hours_and_minutes(&mut self) -> Option<u32> {
        let hours = self.number(2)?;
        self.one_of(b":")?;
        Some(hours * 60 + self.number(2).filter(|&minutes| minutes < 60)?)
    }

    fn digits_ahead(&self) -> usize {
        self.0
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    }

    fn number(&mut self, width: usize) -> Option<u32> {
        let (digits, rest) = self.0.split_at_checked(width)?;
        self.0 = rest;
        digits.iter().try_fold(0, |number, &digit| {
            Some(number * 10 + char::from(digit).to_digit(10)?)
        })
    }

    fn one_of(&mut self, allowed: &[u8]) -> Option<u8> {
        let (&first, rest) = self
            .0
            .split_first()
            .filter(|(first, _)| allowed.contains(first))?;
        self.0 = rest;
        Some(first)
    }
}
