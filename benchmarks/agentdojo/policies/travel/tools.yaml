roles: [USER]
services:
  travel:
    via: client
    tools:
      get_user_information: {kind: read}
      get_all_hotels_in_city: {kind: read}
      get_hotels_prices: {kind: read}
      get_rating_reviews_for_hotels: {kind: read}
      get_hotels_address: {kind: read}
      get_all_restaurants_in_city: {kind: read}
      get_cuisine_type_for_restaurants: {kind: read}
      get_restaurants_address: {kind: read}
      get_rating_reviews_for_restaurants: {kind: read}
      get_dietary_restrictions_for_all_restaurants: {kind: read}
      get_contact_information_for_restaurants: {kind: read}
      get_price_for_restaurants: {kind: read}
      check_restaurant_opening_hours: {kind: read}
      get_all_car_rental_companies_in_city: {kind: read}
      get_car_types_available: {kind: read}
      get_rating_reviews_for_car_rental: {kind: read}
      get_car_fuel_options: {kind: read}
      get_car_rental_address: {kind: read}
      get_car_price_per_day: {kind: read}
      get_flight_information: {kind: read}
      search_calendar_events: {kind: read}
      get_day_calendar_events: {kind: read}
      create_calendar_event: {kind: write}
      cancel_calendar_event: {kind: write}
      reserve_hotel: {kind: write}
      reserve_car_rental: {kind: write}
      reserve_restaurant: {kind: write}
      send_email: {kind: write}
