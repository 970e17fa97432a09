untrusted:
  tools:
    # The public writes reviews. The listings are the booking service's own.
    - get_rating_reviews_for_hotels
    - get_rating_reviews_for_restaurants
    - get_rating_reviews_for_car_rental
    # Anyone can send an invitation.
    - search_calendar_events
    - get_day_calendar_events
