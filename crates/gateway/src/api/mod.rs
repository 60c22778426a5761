//! The routes for jobs and their views.

pub mod queries;

use crate::table::Route;

pub fn routes() -> Vec<Route> {
    queries::routes()
}
