"""Reads from the Nimbus at HOST:PORT without a login, and prints what becomes of each call that would change it."""

import sys

from streamparse.thrift import storm_thrift as storm
from streamparse.util import get_nimbus_client

host, port = sys.argv[1].rsplit(":", 1)
nimbus = get_nimbus_client(host=host, port=int(port), timeout=100_000)
cluster = nimbus.getClusterInfo()
print(f"{len(cluster.topologies)} topologies, {sum(each.num_workers for each in cluster.supervisors)} slots")
for method, *arguments in [
    ("beginFileUpload",),
    ("uploadChunk", "jar", b"chunk"),
    ("finishFileUpload", "jar"),
    ("submitTopology", "words", "jar", "{}", storm.StormTopology({}, {}, {})),
    ("killTopology", "words"),
    ("activate", "words"),
    ("deactivate", "words"),
    ("rebalance", "words", storm.RebalanceOptions()),
]:
    try:
        print(getattr(nimbus, method)(*arguments))
    except storm.AuthorizationException as refusal:
        print(repr(refusal))
