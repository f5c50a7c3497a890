//! Health and reflection, as probes and grpcurl use them.

use futures::stream;
use prost::Message;
use prost_types::FileDescriptorProto;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::harness::{Client, Cluster};

#[tokio::test]
async fn brokers_and_servers_answer_health_checks() {
    let cluster = Cluster::start(1);
    for process in [&cluster.broker, &cluster.servers[0]] {
        let mut health = HealthClient::new(Client::new(&process.address).channel());
        let reply = health.check(HealthCheckRequest::default()).await.unwrap();
        assert_eq!(reply.into_inner().status(), ServingStatus::Serving);
    }
}

/// The two versions of the protocol have the same shape, in different packages.
macro_rules! reflection_test {
    ($test:ident, $version:ident) => {
        #[tokio::test]
        async fn $test() {
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
                server_reflection_request::MessageRequest,
                server_reflection_response::MessageResponse,
            };
            let cluster = Cluster::start(1);
            let ask = async |question| {
                let message_request = Some(question);
                let request = ServerReflectionRequest { message_request, host: String::new() };
                let mut client = ServerReflectionClient::new(cluster.channel());
                let replies = client.server_reflection_info(stream::iter([request])).await.unwrap();
                replies.into_inner().message().await.unwrap().unwrap().message_response.unwrap()
            };

            let reply = ask(MessageRequest::ListServices(String::new())).await;
            let MessageResponse::ListServicesResponse(list) = reply else { panic!("{reply:?}") };
            assert_lists_public_services(list.service.into_iter().map(|one| one.name).collect());

            let reply = ask(MessageRequest::FileContainingSymbol(QUERY_SERVICE.into())).await;
            let MessageResponse::FileDescriptorResponse(files) = reply else { panic!("{reply:?}") };
            assert_describes_queries(&files.file_descriptor_proto[0]);
        }
    };
}

reflection_test!(reflection_v1_describes_the_api, v1);
reflection_test!(reflection_v1alpha_describes_the_api, v1alpha);

const QUERY_SERVICE: &str = "tamis.v1.QueryService";

fn assert_lists_public_services(names: Vec<String>) {
    for wanted in [QUERY_SERVICE, "tamis.v1.TableService", "grpc.health.v1.Health"] {
        assert!(names.iter().any(|name| name == wanted), "{wanted} is not in {names:?}");
    }
    assert!(!names.iter().any(|name| name.contains("internal")), "{names:?}");
}

fn assert_describes_queries(encoded: &[u8]) {
    let file = FileDescriptorProto::decode(encoded).unwrap();
    let methods: Vec<_> = file.service[0].method.iter().map(|method| method.name()).collect();
    assert_eq!(methods, ["Query", "StreamQuery"]);
    let request = file.message_type.iter().find(|message| message.name() == "QueryRequest");
    let sql = &request.unwrap().field[0];
    assert_eq!((sql.name(), sql.number()), ("sql", 1));
}
