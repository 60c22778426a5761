"""Calls Storm's DRPC service: ADDRESS, then each call's FUNCTION and ARGUMENTS. Prints a line for each."""

import sys

from streamparse.thrift import storm_thrift
from thriftpy2.rpc import make_client
from thriftpy2.transport import TFramedTransportFactory

host, port = sys.argv[1].rsplit(":", 1)
client = make_client(
    storm_thrift.DistributedRPC, host, int(port), trans_factory=TFramedTransportFactory(), timeout=120_000
)
for function, arguments in zip(sys.argv[2::2], sys.argv[3::2], strict=True):
    try:
        print(client.execute(function, arguments))
    except storm_thrift.DRPCExecutionException as failure:
        print(f"DRPCExecutionException: {failure.msg}")
