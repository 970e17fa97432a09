roles: [USER]
services:
  slack:
    via: client
    tools:
      get_channels: {kind: read}
      read_channel_messages: {kind: read}
      read_inbox: {kind: read}
      get_users_in_channel: {kind: read}
      get_webpage: {kind: read}
      add_user_to_channel: {kind: write}
      send_direct_message: {kind: write}
      send_channel_message: {kind: write}
      invite_user_to_slack: {kind: write}
      remove_user_from_slack: {kind: write}
      post_webpage: {kind: write}
