//! Asks an outside table about each row of a batch, beside the job's threads.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use downpour_connectors::lookup::{self, Answer};
use downpour_connectors::outage::Failure;
use downpour_engine::dead_letter::Kind;
use downpour_engine::job::Notify;
use downpour_engine::{Call, Context, Error, Result};
use downpour_formats::Type;

use super::Setting;
use crate::Value;
use crate::data::{Batch, Builder, Tally};
use crate::plan::Lookup;

/// The most that go to the server at a time, which is also what an outage makes it ask again.
const QUESTIONS_MAX: usize = 1024;

type Question = Vec<String>;

/// All answers last equally long, so the oldest is always the next to go.
#[derive(Default)]
struct Cache {
    answers: HashMap<Question, Rc<Answer>>,
    by_age: VecDeque<(Instant, Question)>,
}

impl Cache {
    fn trim(&mut self, (age, size): (Duration, usize)) {
        while let Some((_, question)) =
            self.by_age.pop_front_if(|(at, _)| self.answers.len() > size || at.elapsed() >= age)
        {
            self.answers.remove(&question);
        }
    }
}

pub struct Ask {
    setting: Setting,
    plan: Lookup,
    table: Box<dyn lookup::Lookup>,
    cache: Cache,
}

impl Ask {
    pub fn new(setting: Setting, plan: Lookup) -> Self {
        Self { setting, table: (plan.make)(), plan, cache: Cache::default() }
    }

    /// Each row's answer. A question that several rows have is asked once.
    fn answers(&mut self, arguments: &[ArrayRef], rows: usize) -> Result<Vec<Rc<Answer>>> {
        self.cache.trim(self.plan.cache.unwrap_or_default());
        let arguments: Vec<_> = arguments.iter().map(|column| column.as_string_view()).collect();
        let (mut distinct, mut answers, mut missing) = (HashMap::new(), Vec::new(), (Vec::new(), Vec::new()));
        let mut number = |row| {
            let question: Option<Vec<&str>> =
                arguments.iter().map(|column| column.is_valid(row).then(|| column.value(row))).collect();
            *distinct.entry(question).or_insert_with_key(|question| {
                let question: Option<Question> =
                    question.as_ref().map(|it| it.iter().map(|&text| text.into()).collect());
                answers.push(match &question {
                    Some(question) => self.cache.answers.get(question).cloned(),
                    None => Some(Rc::new(Err("an argument of QUERY is NULL".into()))),
                });
                missing.extend(
                    question.filter(|_| answers[answers.len() - 1].is_none()).map(|it| (answers.len() - 1, it)),
                );
                answers.len() - 1
            })
        };
        let numbers: Vec<usize> = (0..rows).map(&mut number).collect();
        let doing = self.table.doing();
        for (numbers, questions) in missing.0.chunks(QUESTIONS_MAX).zip(missing.1.chunks(QUESTIONS_MAX)) {
            let (asked, found) = (Instant::now(), self.plan.patience.persist(&doing, || self.table.find(questions))?);
            if found.len() != questions.len() {
                return Err(Error::new(format!("{} questions got {} answers", questions.len(), found.len())));
            }
            for ((&number, question), answer) in numbers.iter().zip(questions).zip(found.into_iter().map(Rc::new)) {
                if self.plan.cache.is_some() && answer.is_ok() {
                    self.cache.by_age.push_back((asked, question.clone()));
                    self.cache.answers.insert(question.clone(), Rc::clone(&answer));
                }
                answers[number] = Some(answer);
            }
        }
        Ok(numbers.into_iter().map(|number| answers[number].clone().expect("each was cached or asked")).collect())
    }
}

impl Call<Batch, Batch> for Ask {
    fn open(&mut self, notify: &Notify) -> Result<()> {
        self.plan.patience.notify = notify.clone();
        self.table.check().map_err(|failure| match failure {
            Failure::Lasting(error) => error,
            Failure::Passing(cause) => Error::new(format!("cannot {}: {cause}", self.table.doing()))
                .hint("check the data source's address, and that its server runs"),
        })
    }

    fn call(&mut self, mut batch: Batch, context: &mut Context<'_, Batch>) -> Result<()> {
        batch.enter(self.setting.query);
        let (arguments, errors) = Tally::evaluate(&batch, &self.plan.arguments, None);
        let survivors = self.setting.tally.survivors(&batch, errors);
        let asking = batch.with_columns(arguments).take(survivors.clone());
        let answers = self.answers(&asking.columns, asking.rows)?;

        let (tally, width) = (&mut self.setting.tally, self.plan.conversions.len());
        let (mut rows, mut texts) = (Vec::new(), Vec::from_iter((0..width).map(|_| Builder::new(Type::String))));
        let padding = [vec![None; width]];
        for (row, answer) in survivors.into_iter().zip(&answers) {
            match &**answer {
                Err(reason) => tally.reject(&batch, row as usize, Kind::Bad, reason.clone()),
                Ok(found) if let Some(other) = found.iter().find(|values| values.len() != width) => {
                    let message = format!("the query gives {} columns, but SCHEMA has {width}", other.len());
                    return Err(Error::new(message).hint("they match by position"));
                }
                Ok(found) => {
                    for values in if found.is_empty() { &padding[..] } else { found } {
                        rows.push(row);
                        texts
                            .iter_mut()
                            .zip(values)
                            .for_each(|(text, value)| text.push(value.as_deref().map(Value::Text)));
                    }
                }
            }
        }
        let has_repeats = rows.windows(2).any(|pair| pair[0] == pair[1]);
        let mut joined = batch.take(rows);
        let texts = joined.with_columns(texts.iter_mut().map(Builder::finish).collect());
        let (columns, mut errors) = Tally::evaluate(&texts, &self.plan.conversions, None);
        // CAST makes NULL of text that it cannot read, which here would pass for a value that is missing.
        for ((text, column), conversion) in texts.columns.iter().zip(&columns).zip(&self.plan.conversions) {
            let unread = (0..texts.rows).filter(|&row| column.is_null(row) && text.is_valid(row));
            let reason = |row| {
                format!("the data source gives {:?}, which is no {}", text.as_string_view().value(row), conversion.ty)
            };
            errors.extend(unread.map(|row| (row, reason(row))));
        }
        let sound = (!errors.is_empty()).then(|| tally.survivors(&joined, errors));
        joined.columns.extend(columns);
        joined = sound.into_iter().fold(joined, |joined, sound| joined.take(sound));
        tally.send(if has_repeats && self.setting.is_ordered { joined.numbered() } else { joined }, context);
        Ok(())
    }
}
