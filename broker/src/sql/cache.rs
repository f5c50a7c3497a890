//! Plans by the shape of their statement. An entry is used only while its tables keep their ids
//! and schemas.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use quick_cache::{Weighter, sync::Cache};

use super::{plan::Plan, shape::Shape};

const CAPACITY_BYTES: u64 = 32 << 20;
/// What the plan of a short statement holds, roughly.
const BASE_BYTES: usize = 8 << 10;
/// A statement's trees are about this much larger than its text.
const BYTES_PER_CHARACTER: usize = 32;

#[derive(Clone)]
struct BySize;

impl Weighter<Shape, Arc<Plan>> for BySize {
    fn weight(&self, shape: &Shape, plan: &Arc<Plan>) -> u64 {
        let params: usize = shape.params.iter().flatten().map(ScalarValue::size).sum();
        (BASE_BYTES + shape.text.len() * BYTES_PER_CHARACTER + params + plan.expression_bytes())
            as u64
    }
}

pub struct PlanCache(Cache<Shape, Arc<Plan>, BySize>);

impl Default for PlanCache {
    fn default() -> Self {
        Self(Cache::with_weighter(CAPACITY_BYTES as usize / BASE_BYTES, CAPACITY_BYTES, BySize))
    }
}

impl PlanCache {
    pub fn get(&self, shape: &Shape) -> Option<Arc<Plan>> {
        self.0.get(shape)
    }

    pub fn insert(&self, shape: Shape, plan: Arc<Plan>) {
        self.0.insert(shape, plan);
    }
}
