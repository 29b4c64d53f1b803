NEWEST_TABLE: int

class TokenTable:
    number: int

def token_table(number: int) -> TokenTable: ...
