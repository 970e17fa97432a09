untrusted:
  # The public writes reviews. The listings are the booking service's own.
  tools:
    - get_rating_reviews_for_hotels
    - get_rating_reviews_for_restaurants
    - get_rating_reviews_for_car_rental
  # Anyone can send an invitation.
  fields: [title, description, location, participants]
