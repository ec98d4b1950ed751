"""The Nearwise server. Imports run one way: cli, rpc, search, index, text."""
