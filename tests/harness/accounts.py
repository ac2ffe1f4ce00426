"""A yard as another account sees it. Needs root."""

import os

from . import Yard


class AccountsYard(Yard):
    """Commands run as the account, and `client` connects as it."""

    def act_as(self, account, command, groups=()):
        self.identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": list(groups)}
        self._command = command
        self.transport = self.client._transport
        connect = self.transport._connect

        def connect_as_account(seconds):
            os.seteuid(account.pw_uid)
            try:
                return connect(seconds)
            finally:
                os.seteuid(0)

        self.transport._connect = connect_as_account

    def __call__(self, *words, **options):
        return super().__call__(*words, executable=self._command, **self.identity, **options)

    def spawn(self, *words, **options):
        return super().spawn(*words, executable=self._command, **self.identity, **options)
