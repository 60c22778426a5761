//! The requests that are used.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message};

pub trait Request: Message + Encodable + HeaderVersion {
    const KEY: ApiKey;
    /// The newest version that is used. Later ones batch what is single here, belong to another protocol of
    /// transactions, or add nothing that is needed.
    const NEWEST: i16;
    type Response: Decodable + HeaderVersion;
}

macro_rules! requests {
    ($($key:ident: $request:ident, $response:ident, $newest:literal;)*) => {$(
        impl Request for $request {
            const KEY: ApiKey = ApiKey::$key;
            const NEWEST: i16 = $newest;
            type Response = $response;
        }
    )*};
}

requests! {
    AddOffsetsToTxn: AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, 3;
    AddPartitionsToTxn: AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, 3;
    ApiVersions: ApiVersionsRequest, ApiVersionsResponse, 0;
    DescribeConfigs: DescribeConfigsRequest, DescribeConfigsResponse, 4;
    EndTxn: EndTxnRequest, EndTxnResponse, 3;
    Fetch: FetchRequest, FetchResponse, 13;
    FindCoordinator: FindCoordinatorRequest, FindCoordinatorResponse, 3;
    InitProducerId: InitProducerIdRequest, InitProducerIdResponse, 4;
    ListOffsets: ListOffsetsRequest, ListOffsetsResponse, 6;
    Metadata: MetadataRequest, MetadataResponse, 12;
    OffsetCommit: OffsetCommitRequest, OffsetCommitResponse, 8;
    OffsetFetch: OffsetFetchRequest, OffsetFetchResponse, 7;
    Produce: ProduceRequest, ProduceResponse, 9;
    SaslAuthenticate: SaslAuthenticateRequest, SaslAuthenticateResponse, 2;
    SaslHandshake: SaslHandshakeRequest, SaslHandshakeResponse, 1;
    TxnOffsetCommit: TxnOffsetCommitRequest, TxnOffsetCommitResponse, 3;
}
