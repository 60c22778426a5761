"""The Nexmark benchmark, in downpour and in Flink SQL."""
