# A tag such as v0.1.0 releases static binaries, image archives, an SBOM and checksums.
# To push the image as well, set the variable IMAGE (such as registry.example.com/operator-probe)
# and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: docker build --tag "operator-probe:$ARCH" .
      - name: Check that the image runs, and is the tagged version
        run: docker run --rm --read-only "operator-probe:$ARCH" --version | grep -Fx "probe ${GITHUB_REF_NAME#v}"
      - name: Pack the image and its binary
        run: |
          mkdir dist
          docker save "operator-probe:$ARCH" | gzip >"dist/image-linux-$ARCH.tar.gz"
          docker cp "$(docker create "operator-probe:$ARCH"):/probe" probe
          tar -czf "dist/probe-linux-$ARCH.tar.gz" probe LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  sbom:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - run: cargo install --locked cargo-cyclonedx@0.5.10
      - run: cargo cyclonedx --format json
      - uses: actions/upload-artifact@v4
        with:
          name: sbom
          path: operator-probe.cdx.json
          if-no-files-found: error

  publish:
    needs: [build, sbom]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {merge-multiple: true}
      - name: Push one image for both architectures
        if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          for arch in amd64 arm64; do
            docker load --input "image-linux-$arch.tar.gz"
            docker tag "operator-probe:$arch" "$tag-$arch"
            docker push "$tag-$arch"
          done
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz *.json >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
