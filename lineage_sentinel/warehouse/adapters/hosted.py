"""What warehouses that have no read-only session have in common."""

from typing import Any

import sqlglot
from sqlglot import TokenType

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import Adapter, Catalogs

_READS = ("SELECT", "WITH", "DESC", "DESCRIBE", "SHOW")
_WRITES = (TokenType.INSERT, TokenType.UPDATE, TokenType.DELETE, TokenType.MERGE)


class HostedAdapter(Adapter):
    catalogs = Catalogs.QUALIFIED

    def to_send(self, statement: str, parameters: Any) -> tuple[str, Any]:
        """A guard against a mistake in a suite's own SQL. What protects the data is the role."""
        if not self._only_reads(statement):
            raise UsageError("checks may only read, and this is not one query")
        return statement, parameters

    def _only_reads(self, statement: str) -> bool:
        if statement.startswith("SELECT ") and ";" not in statement:  # ours, and some are long
            return True
        try:
            tokens = sqlglot.tokenize(statement.rstrip("; \n"), read=self.dialect.name)
        except sqlglot.TokenError:
            return False
        words = [token for token in tokens if token.token_type is not TokenType.L_PAREN]
        if not words or words[0].text.upper() not in _READS:
            return False
        depth, after_bracket = 0, False
        for token in tokens:
            kind = token.token_type
            # After its last bracket, a WITH clause may go on to write.
            if kind is TokenType.SEMICOLON or (kind in _WRITES and after_bracket and not depth):
                return False
            depth += (kind is TokenType.L_PAREN) - (kind is TokenType.R_PAREN)
            after_bracket = kind is TokenType.R_PAREN
        return True
