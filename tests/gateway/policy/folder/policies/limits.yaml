default:
  messages_per_minute: 30
  messages_per_day: 500
  calls_per_minute: 300
