//! Takes a statement from any front end through admission to its first rows.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tamis_common::{Compute, Error, Result, catalog::Version};
use tamis_proto::v1::{Diagnostics, Value};

use super::{
    admission::Admission,
    caller::Caller,
    operator::Command,
    running::{Running, Supervisor},
};
use crate::{cluster::Cluster, query::Query, sql::Engine};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Gateway {
    engine: Engine,
    cluster: Arc<Cluster>,
    compute: Compute,
    admission: Arc<Admission>,
}

pub struct Call {
    pub caller: Caller,
    pub timeout: Option<Duration>,
    pub sql: String,
    pub params: Vec<Value>,
    pub version: Version,
    pub diagnostics: Diagnostics,
}

impl Gateway {
    pub fn new(engine: Engine, cluster: Arc<Cluster>, compute: Compute) -> Self {
        Self { engine, cluster, compute, admission: Arc::default() }
    }

    /// Admits and plans a statement. Dropping this future, or its result, stops all its work.
    pub async fn start(&self, call: Call) -> Result<Running> {
        let arrived = Instant::now();
        if call.diagnostics.hash_bits >= u64::BITS {
            return Err(Error::Invalid("diagnostics.hash_bits must be below 64".into()));
        }
        let allowance = self.compute.allow(call.timeout.unwrap_or(DEFAULT_TIMEOUT));
        let mut supervisor = Supervisor::new(allowance.control.clone());
        let query = Arc::new(Query::new(allowance, call.diagnostics));

        // An operator needs these most when the broker is full, so they take no slot.
        let answer = if let Some(command) = Command::parse(&call.sql)? {
            supervisor.run(command.run(&call.caller.grant, &self.admission, &self.cluster)).await?
        } else {
            supervisor.admit(&self.admission, &call.caller, &call.sql).await?;
            let may_read = |table: &str| call.caller.grant.may_read(table);
            let Call { sql, params, version, .. } = &call;
            supervisor.run(self.engine.run(query.clone(), sql, params, *version, &may_read)).await?
        };
        Ok(Running::new(answer, query, supervisor, arrived))
    }
}
