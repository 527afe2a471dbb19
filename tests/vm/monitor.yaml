channels:
  - id: card
    source: /dev/video0
    audio: hw:Loopback,1
    options: {input_format: yuyv422, video_size: 320x180, framerate: 5, sample_rate: 16000, channels: 1}
watchlist:
  - folder: clips
state_dir: /var/lib/monitor
