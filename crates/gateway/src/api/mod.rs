//! The routes for jobs and their views.

mod jobs;
mod openapi;
pub mod queries;
mod schemas;
mod upload;

use crate::table::Route;

pub fn routes() -> Vec<Route> {
    [jobs::routes(), queries::routes(), vec![upload::route(), openapi::route()]].into_iter().flatten().collect()
}
