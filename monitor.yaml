# Save this file while `monitor run` is running, and the change takes effect.
# `monitor check` finds mistakes. Every key is in docs/configuration.md.

channels:
  - id: local
    source: udp://127.0.0.1:1234
  # - id: news
  #   source: rtsp://monitor:${NEWS_PASSWORD}@encoder.example/news
  # - id: sport
  #   source: udp://239.0.0.1:1234
  #   program: 4164                 # one programme of a multiplex
  # - id: studio
  #   source: /dev/video0           # a capture card
  #   audio: hw:1,0

watchlist:
  # - file: clips/cola-summer-30.mp4  # its id is the file's stem
  #   labels: {advertiser: Cola}
  # - folder: clips/jingles           # every media file in it, watched for changes

# The rest are the defaults.
zeromq:
  publish: tcp://127.0.0.1:5556
  replay: tcp://127.0.0.1:5557
http: 127.0.0.1:9478                # /metrics, /healthz and the console
buffer: 6h                          # recent air, for `monitor discover`
archive: 90d                        # how far back a new clip is looked for
state_dir: state                    # the event log and fingerprints
