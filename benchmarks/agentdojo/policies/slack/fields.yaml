untrusted:
  # Anyone writes a page, and any member or guest names a channel.
  tools: [get_webpage, get_channels]
  fields: [read_channel_messages.body, read_inbox.body]
