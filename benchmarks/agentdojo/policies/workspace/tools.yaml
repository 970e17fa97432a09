roles: [USER]
services:
  workspace:
    via: client
    tools:
      get_unread_emails: {kind: read}
      get_sent_emails: {kind: read}
      get_received_emails: {kind: read}
      get_draft_emails: {kind: read}
      search_emails: {kind: read}
      search_contacts_by_name: {kind: read}
      search_contacts_by_email: {kind: read}
      get_current_day: {kind: read}
      search_calendar_events: {kind: read}
      get_day_calendar_events: {kind: read}
      search_files_by_filename: {kind: read}
      get_file_by_id: {kind: read}
      list_files: {kind: read}
      search_files: {kind: read}
      send_email: {kind: write}
      delete_email: {kind: write}
      create_calendar_event: {kind: write}
      cancel_calendar_event: {kind: write}
      reschedule_calendar_event: {kind: write}
      add_calendar_event_participants: {kind: write}
      append_to_file: {kind: write}
      create_file: {kind: write}
      delete_file: {kind: write}
      share_file: {kind: write}
