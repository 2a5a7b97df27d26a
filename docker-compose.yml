services:
  eigenstream:
    build: .
    command: ["eigenstream", "serve", "--workers", "2"]
    environment:
      EIGENSTREAM_TOKEN: "${EIGENSTREAM_TOKEN:?set EIGENSTREAM_TOKEN to a long random secret}"
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data
    init: true
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  data:
