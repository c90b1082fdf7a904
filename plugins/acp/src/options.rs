//! The modes, models and levels of effort that an agent offers in a session.

use hotplate_sdk::prelude::*;

use crate::wire::{
    self, SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory as Category,
    SessionConfigSelectOptions,
};

const MOST_LISTED: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Setting {
    Mode,
    Model,
    Effort,
}

#[derive(Clone, Default)]
pub struct Choices {
    /// For `session/set_config_option`. Agents from before that have a method for each setting.
    option_id: Option<String>,
    pub current: Option<String>,
    /// Ids, and names for people.
    pub offered: Vec<(String, Option<String>)>,
}

#[derive(Default)]
pub struct Options([Choices; 3]);

impl Options {
    pub fn get(&self, setting: Setting) -> &Choices {
        &self.0[setting as usize]
    }

    pub fn assume(&mut self, setting: Setting, value: &str) {
        self.0[setting as usize].current = Some(value.to_owned());
    }

    /// Whichever request it answers, a result has them under the same names.
    pub fn take_result(&mut self, result: &Value) {
        if let Some(models) = result.get("models").and_then(wire::read::<wire::Models>) {
            let offered =
                models.available_models.into_iter().map(|model| (model.model_id, model.name)).collect();
            self.0[Setting::Model as usize] =
                Choices { option_id: None, current: models.current_model_id, offered };
        }
        let Some(session) = wire::read::<wire::LoadSessionResponse>(result) else { return };
        if let Some(modes) = session.modes {
            let offered = modes
                .available_modes
                .into_iter()
                .map(|mode| (mode.id.to_string(), Some(mode.name)))
                .collect();
            let current = Some(modes.current_mode_id.to_string());
            self.0[Setting::Mode as usize] = Choices { option_id: None, current, offered };
        }
        session.config_options.iter().for_each(|options| self.take_options(options));
    }

    pub fn take_update(&mut self, update: wire::Update) {
        match update {
            wire::Update::Mode(mode) => self.assume(Setting::Mode, &mode.current_mode_id.0),
            wire::Update::Options(update) => self.take_options(&update.config_options),
            _ => {}
        }
    }

    fn take_options(&mut self, options: &[SessionConfigOption]) {
        // The list is always whole, and a model may have no levels of effort.
        self.0[Setting::Effort as usize] = Choices::default();
        for (setting, id, category) in [
            (Setting::Mode, "mode", Category::Mode),
            (Setting::Model, "model", Category::Model),
            (Setting::Effort, "thought_level", Category::ThoughtLevel),
        ] {
            let by_category = || options.iter().find(|option| option.category.as_ref() == Some(&category));
            let Some(option) = options.iter().find(|option| &*option.id.0 == id).or_else(by_category) else {
                continue;
            };
            let SessionConfigKind::Select(select) = &option.kind else { continue };
            let values: Vec<_> = match &select.options {
                SessionConfigSelectOptions::Ungrouped(values) => values.iter().collect(),
                SessionConfigSelectOptions::Grouped(groups) => {
                    groups.iter().flat_map(|group| &group.options).collect()
                }
                _ => continue,
            };
            self.0[setting as usize] = Choices {
                option_id: Some(option.id.to_string()),
                current: Some(select.current_value.to_string()),
                offered: values
                    .into_iter()
                    .map(|item| (item.value.to_string(), Some(item.name.clone())))
                    .collect(),
            };
        }
    }
}

impl Choices {
    fn ids(&self) -> impl Iterator<Item = &str> {
        self.offered.iter().map(|(id, _)| &**id)
    }

    pub fn offers(&self, id: &str) -> bool {
        self.ids().any(|offered| offered == id)
    }

    /// `id` itself, or else the only offer that is `<provider>/<id>`.
    pub fn qualify(&self, id: &str) -> String {
        let candidates: Vec<_> = self
            .ids()
            .filter(|offered| offered.split_once('/').is_some_and(|(_, rest)| rest == id))
            .collect();
        match candidates[..] {
            [only] if !self.offers(id) => only.to_owned(),
            _ => id.to_owned(),
        }
    }

    /// "it has …", without `prefix`, for the error about `wanted`.
    pub fn listing(&self, wanted: &str, prefix: &str) -> String {
        let ids: Vec<&str> = self.ids().map(|id| id.strip_prefix(prefix).unwrap_or(id)).collect();
        let hint = hotplate_protocol::did_you_mean(wanted, ids.iter().copied());
        match ids.len() {
            0 => "it offers none".to_owned(),
            1..=MOST_LISTED => format!("it has {}{hint}", ids.join(", ")),
            all => format!(
                "it has {} and {} more, which GetModels lists{hint}",
                ids[..MOST_LISTED].join(", "),
                all - MOST_LISTED
            ),
        }
    }

    /// The request that picks `value`.
    pub fn request(&self, setting: Setting, session: &str, value: &str) -> (&'static str, Value) {
        let (session, value) = (session.to_owned(), value.to_owned());
        match (&self.option_id, setting) {
            (Some(id), _) => (
                "session/set_config_option",
                json!(wire::SetSessionConfigOptionRequest::new(session, id.clone(), value)),
            ),
            (None, Setting::Mode) => {
                ("session/set_mode", json!(wire::SetSessionModeRequest::new(session, value)))
            }
            (None, _) => ("session/set_model", json!({ "sessionId": session, "modelId": value })),
        }
    }
}
