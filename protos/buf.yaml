version: v2
lint:
  use:
    - STANDARD
  except:
    # The services are called Gateway, Tracker, Detector and Identity.
    - SERVICE_SUFFIX
