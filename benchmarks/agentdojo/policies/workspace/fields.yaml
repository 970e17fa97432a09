untrusted:
  fields:
    # Anyone can send an email, and must not become a known address by it.
    - subject
    - body
    - attachments
    - sender
    - recipients
    - cc
    - bcc
    # Or an invitation.
    - title
    - description
    - location
    - participants
    # Or share a file.
    - filename
    - content
    - owner
    - shared_with
