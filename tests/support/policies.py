"""Loads a policy folder as the gateway would accept it."""

from doorward.gateway.policy.files.folder import read_folder
from doorward.gateway.policy.vetting import vet


def load_policy(folder, pack):
    return vet(read_folder(folder), pack)
