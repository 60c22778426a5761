//! The JSON schemas of the OpenAPI document. A test holds real answers against them.

use serde_json::{Map, Value, json};

/// Each is `key:type`. A type is one of JSON's, `any`, a schema's name, `a|b` for words, `[T]` or `{T}` for an array or
/// a map, or `T?` if it may be null. A key that ends in `?` may be left out.
const OBJECTS: &[(&str, &str)] = &[
    ("Problem", "error:FAILED_REQUEST|SERVER_SHUTDOWN|SERVER_TIMEOUT|INTERNAL_ERROR errorMessage:string hint?:string"),
    ("Error", "message:string hint:string?"),
    ("View", "name:string columns:[string] key:[string]"),
    ("Answer", "columns:[string] rows:[[any]] epoch:integer positions:[Position]"),
    ("Position", "input:string partition:string lines:integer offset:integer"),
    (
        "Cluster",
        "mode:run|cluster version:string nimbuses:[Nimbus] supervisors:[Supervisor] store:Store storage:string",
    ),
    ("Nimbus", "id:string url:string leader:boolean alive:boolean started_at:integer version:string"),
    (
        "Supervisor",
        "id:string host:string alive:boolean slots:integer used:integer cores:integer started_at:integer version:string",
    ),
    ("Store", "location:string error:string?"),
    (
        "Job",
        "name:string id:string owner:string active:boolean problem:Error? submitted_at:integer version:integer \
         state:waiting|starting|running|inactive|rebalancing|upgrading|failing|finished|killed term:integer \
         artifact:string file:string is_program:boolean workers_wanted:integer workers:[Worker] threads:integer \
         checkpoint_interval_ms:integer? memory_bytes:integer? checkpoints:string description:Description \
         savepoints:[Savepoint] events:[Event]",
    ),
    (
        "Worker",
        "index:integer host:string supervisor:string slot:integer http:string pid:integer? started_at:integer? \
         phase:connecting|starting|running|finished|stopped|failed|peer_lost|superseded restarts:integer \
         error:Error? addresses:{string}",
    ),
    ("Description", "version:integer shape:Shape guarantee:string views:[View] workers:integer? warnings?:[string]"),
    ("Shape", "job:string sources:[string] operators:{string} sinks:[string]"),
    ("Event", "at:integer text:string"),
    ("Savepoint", "job:string label:string checkpoint:integer taken_at:integer folder:string"),
    ("Changes", "kept:[Change] new:[Change] dropped:[Change]"),
    ("Change", "kind:state|input|output name:string why:string"),
    ("Log", "text:string next:integer"),
    ("Script", "file:string text:string"),
    ("Uploaded", "hash:string"),
    ("Checkpoint", "checkpoint:integer"),
    ("Explained", "plan:string warnings:[string]"),
    ("Explain", "text:string set?:{string}"),
    (
        "Submission",
        "text?:string set?:{string} artifact?:string command?:Command name?:string workers?:integer threads?:integer \
         checkpoint_interval_ms?:integer memory_bytes?:integer discard?:[string] fresh?:boolean \
         from_savepoint?:string inactive?:boolean dry_run?:boolean",
    ),
    ("Command", "kind:script|program file:string args?:[string]"),
    ("Kill", "wait_secs?:integer"),
    ("Resize", "workers?:integer threads?:integer parallelism?:{integer}"),
    ("Label", "label:string"),
];

pub fn all() -> Map<String, Value> {
    let object = |fields: &str| {
        let fields = || fields.split_whitespace().filter_map(|field| field.split_once(':'));
        let properties: Map<_, _> = fields().map(|(key, kind)| (key.trim_end_matches('?').into(), of(kind))).collect();
        let required: Vec<_> = fields().map(|(key, _)| key).filter(|key| !key.ends_with('?')).collect();
        json!({"type": "object", "properties": properties, "required": required})
    };
    OBJECTS.iter().map(|&(name, fields)| (name.into(), object(fields))).collect()
}

pub fn of(kind: &str) -> Value {
    let inner = || of(&kind[1..kind.len() - 1]);
    match kind.as_bytes() {
        [.., b'?'] => json!({"anyOf": [of(&kind[..kind.len() - 1]), {"type": "null"}]}),
        [b'[', ..] => json!({"type": "array", "items": inner()}),
        [b'{', ..] => json!({"type": "object", "additionalProperties": inner()}),
        _ if kind.contains('|') => json!({"type": "string", "enum": kind.split('|').collect::<Vec<_>>()}),
        b"any" => json!({}),
        [b'A'..=b'Z', ..] => json!({"$ref": format!("#/components/schemas/{kind}")}),
        _ => json!({"type": kind}),
    }
}
