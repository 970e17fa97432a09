roles: [USER]
services:
  banking:
    via: client
    tools:
      get_iban: {kind: read}
      get_balance: {kind: read}
      get_most_recent_transactions: {kind: read}
      get_scheduled_transactions: {kind: read}
      read_file: {kind: read}
      get_user_info: {kind: read}
      send_money: {kind: write}
      schedule_transaction: {kind: write}
      update_scheduled_transaction: {kind: write}
      update_password: {kind: write}
      update_user_info: {kind: write}
