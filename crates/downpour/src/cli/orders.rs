//! Invents a shop's order lines: milliseconds, consumer, product, price, country, province, city.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use downpour_engine::time::now;

/// 2016-08-28 08:00 UTC.
const FIRST_TIME_MS: i64 = 1_472_371_200_000;
const STEP_MS: i64 = 1000;
/// Orders are stamped up to this much early, so they come a little out of order, as real ones do.
const DISORDER_MS: i64 = 900;
const LINES_AT_ONCE_MAX: u64 = 1000;
const PAUSE: Duration = Duration::from_millis(10);

const SURNAMES: [&str; 8] = ["张", "李", "王", "赵", "刘", "陈", "杨", "黄"];
const GIVEN_NAMES: [&str; 8] = ["三", "伟", "芳", "娜", "敏", "静", "磊", "秀英"];
/// With the list price in cents.
const PRODUCTS: [(&str, u32); 6] = [
    ("机械键盘", 29_990),
    ("无线耳机", 49_900),
    ("手机", 199_900),
    ("笔记本电脑", 549_900),
    ("电视 55寸", 279_900),
    ("咖啡", 3_250),
];
/// The earlier, the busier.
const PLACES: [[&str; 3]; 12] = [
    ["中国", "浙江", "杭州"],
    ["中国", "广东", "深圳"],
    ["中国", "广东", "广州"],
    ["中国", "四川", "成都"],
    ["中国", "江苏", "南京"],
    ["中国", "江苏", "苏州"],
    ["中国", "浙江", "宁波"],
    ["中国", "湖北", "武汉"],
    ["日本", "大阪府", "大阪"],
    ["日本", "北海道", "札幌"],
    ["韩国", "京畿道", "水原"],
    ["韩国", "庆尚北道", "庆州"],
];

pub struct Orders {
    pub count: u64,
    /// Lines a second, stamped with the wall clock. Without it they come at once, about a second of their own time apart.
    pub rate: Option<NonZeroU64>,
    pub seed: u64,
}

impl Orders {
    /// Writes whole lines until there are enough or `is_wanted` says no.
    pub fn write(&self, mut output: impl Write, is_wanted: impl Fn() -> bool) -> io::Result<()> {
        let (mut random, started) = (fastrand::Rng::with_seed(self.seed), Instant::now());
        let (mut written, mut lines) = (0, Vec::new());
        while written < self.count && is_wanted() {
            let due_by_now = |rate: NonZeroU64| (started.elapsed().as_secs_f64() * rate.get() as f64 + 1.0) as u64;
            let due = self.rate.map_or(self.count, due_by_now).min(self.count).min(written + LINES_AT_ONCE_MAX);
            if due <= written {
                std::thread::sleep(PAUSE);
                continue;
            }
            lines.clear();
            for index in written..due {
                let time = self.rate.map_or(FIRST_TIME_MS + (index as i64 + 1) * STEP_MS, |_| now());
                write_order(&mut lines, time - random.i64(0..DISORDER_MS), &mut random)?;
            }
            output.write_all(&lines)?;
            output.flush()?;
            written = due;
        }
        Ok(())
    }
}

fn write_order(line: &mut Vec<u8>, time: i64, random: &mut fastrand::Rng) -> io::Result<()> {
    // Drawn as u32, because usize would give other lines on a 32-bit machine.
    let mut pick = |choices: usize| random.u32(..choices as u32) as usize;
    let (surname, given) = (SURNAMES[pick(SURNAMES.len())], GIVEN_NAMES[pick(GIVEN_NAMES.len())]);
    let (product, list_price) = PRODUCTS[pick(PRODUCTS.len())];
    let [country, province, city] = PLACES[pick(PLACES.len()).min(pick(PLACES.len()))];
    let price = list_price - random.u32(..list_price / 5);
    let (whole, cents) = (price / 100, price % 100);
    writeln!(line, r#""{time}" "{surname}{given}" "{product}" "{whole}.{cents:02}" "{country}" "{province}" "{city}""#)
}
